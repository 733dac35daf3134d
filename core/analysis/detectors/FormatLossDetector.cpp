#include "core/analysis/detectors/Detector.h"
#include "core/base/Text.h"
#include "core/report/RunReport.h"

#include <fmt/core.h>

#include <algorithm>

namespace halfwise {
namespace {

/// A layer stands out with this many times the median own error of the quantised layers, if it has at least the next.
constexpr double kStandsOut = 2;
constexpr double kLeastNotableOwnError = 0.15;

/// Reports `format_loss`: a low-bit format puts a layer's result far off, on the reference's own inputs.
class FormatLossDetector : public Detector
{
public:
    void inspectStep(PassContext& context, std::size_t index) override
    {
        const Step& step = context.pass.program.steps[index];
        const StepMeasurement& measured = context.pass.steps[index];
        if (step.operation)
            m_latestCount = measured.results.count;
        if (step.kind != Step::Kind::Leave || !std::isfinite(measured.ownError.value_or(NAN)) ||
            !context.resolution.precisionOf(context.tree, step.module).format())
            return;
        Layer& layer = m_layers.try_emplace(step.module, Layer{step.module, index}).first->second;
        layer.error = std::max(layer.error, measured.ownError.value_or(0));
        layer.values += m_latestCount;
    }

    void finish(RunContext& context) override
    {
        std::vector<Layer> layers;
        for (const auto& [module, layer] : m_layers)
            layers.push_back(layer);
        if (layers.empty())
            return;
        std::ranges::stable_sort(layers, std::greater(), &Layer::error);
        const double median = layers[layers.size() / 2].error;
        const auto ordinary = std::ranges::find_if(layers, [&](const Layer& layer) {
            return layer.error < std::max(kLeastNotableOwnError, layers.size() > 1 ? kStandsOut * median : 0);
        });
        const bool isResultOff = std::ranges::any_of(context.outputs.all(), [](const auto& output) {
            return !output.report.isLoss && output.finiteError > kDoubtfulOutputError;
        });
        if (ordinary == layers.begin() && !isResultOff)
            return;

        const Layer& worst = layers[0];
        Finding finding{FindingKind::FormatLoss, Severity::Warning, context.pathOf(worst.module), "linear",
                        worst.values};
        finding.message =
            fmt::format("In {} its result is {} off on exact inputs",
                        context.resolution.precisionOf(context.tree, worst.module).name(), errorText(worst.error));
        finding.message +=
            layers.size() > 1 ? fmt::format(", and that of the median layer {}.", errorText(median)) : ".";
        if (ordinary == layers.begin())
            finding.message += " No layer stands out, so the formats are too coarse as a whole. GPTQ, more bits or a "
                               "search within a budget would help.";
        std::set<std::size_t> blamed;
        for (auto layer = layers.begin(); layer != ordinary; ++layer) {
            blamed.insert(layer->module);
            finding.addModule(context.pathOf(layer->module));
        }
        finding.edits = editsTakingBack(blamed, context);
        context.log.add(std::move(finding), worst.step);
    }

private:
    struct Layer {
        std::size_t module;
        std::size_t step;
        double error = 0;
        std::uint64_t values = 0;
    };

    /// Returns the edits that take the format off these layers, and off those that a server joins with them.
    static Edits editsTakingBack(const std::set<std::size_t>& modules, const RunContext& context)
    {
        std::vector<std::size_t> weights;
        for (const auto& [weight, quantisation] : context.resolution.formats)
            weights.push_back(weight);
        Edits edits;
        for (const std::vector<std::size_t>& group : joinedWeights(context.tree, weights)) {
            if (std::ranges::none_of(group,
                                     [&](std::size_t own) { return modules.contains(context.tree.ownerOf(own)); }))
                continue;
            for (const std::size_t weight : group)
                edits.insert({Edit::Reach::Subtree, context.resolution.tensors[weight],
                              context.pathOf(context.tree.ownerOf(weight))});
        }
        return edits;
    }

    std::map<std::size_t, Layer> m_layers; ///< by module
    std::uint64_t m_latestCount = 0;       ///< The size of the latest operation's results.
};

} // namespace

std::unique_ptr<Detector> makeFormatLossDetector()
{
    return std::make_unique<FormatLossDetector>();
}

} // namespace halfwise
