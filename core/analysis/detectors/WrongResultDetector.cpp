#include "core/analysis/detectors/Detector.h"
#include "core/base/Text.h"

#include <fmt/core.h>

#include <algorithm>

namespace halfwise {
namespace {

/// An output whose relative error exceeds this is an error, and not just a warning.
constexpr double kWrongOutputError = 0.5;

/// Reports `result_wrong`: a floating output other than a loss is finite, and far from the reference's.
struct WrongResultDetector : Detector {
    void finish(RunContext& context) override
    {
        using Output = OutputStatistics::Output;
        std::vector<const Output*> wrong;
        for (const Output& output : context.outputs.all()) {
            if (!output.report.isLoss && output.finiteError > kDoubtfulOutputError)
                wrong.push_back(&output);
        }
        if (wrong.empty())
            return;
        std::stable_sort(wrong.begin(), wrong.end(), [](auto a, auto b) { return a->finiteError > b->finiteError; });

        Finding finding{FindingKind::ResultWrong,
                        wrong[0]->finiteError > kWrongOutputError ? Severity::Error : Severity::Warning};
        std::vector<std::string> clauses;
        for (const Output* output : wrong) {
            const double error = output->finiteError.value_or(0);
            clauses.push_back(fmt::format("{} {}", output->report.label(),
                                          !output->reshaped.empty() ? output->reshaped
                                          : std::isfinite(error)    ? fmt::format("is {} off", errorText(error))
                                                                    : "is not zero as in the reference"));
            finding.count += output->values;
        }
        finding.message = fmt::format("The result is finite and far from the reference: {}.", listing(clauses, 4));
        context.log.add(std::move(finding), FindingLog::kAfterAllSteps);
    }
};

} // namespace

std::unique_ptr<Detector> makeWrongResultDetector()
{
    return std::make_unique<WrongResultDetector>();
}

} // namespace halfwise
