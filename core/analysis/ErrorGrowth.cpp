#include "core/analysis/ErrorGrowth.h"

#include <algorithm>

namespace halfwise {
namespace {

DType coarser(DType a, DType b)
{
    return isPlanDType(b) && limitsOf(b).epsilon > limitsOf(a).epsilon ? b : a;
}

} // namespace

std::vector<LossyCall> findLossyCalls(const MeasuredPass& pass, const Resolution& resolution,
                                      const std::function<bool(std::size_t)>& isExplained)
{
    struct OpenCall {
        std::size_t enter;
        DType dtype;
        bool explained = false;
        bool rounds = false; ///< a ReLU rounds nothing, though its few survivors may be further off than the whole was
    };
    std::vector<LossyCall> found;
    std::vector<OpenCall> open{{0, DType::Fp64}};
    // The coarsest dtype that each slot's value has been through.
    std::vector<DType> lineage(pass.program.slots.size(), DType::Fp64);
    // Whether it has been through a low-bit format, whose error dwarfs that of any dtype.
    std::vector<bool> isQuantised(lineage.size());
    for (std::size_t index = 0; index < pass.steps.size(); ++index) {
        const Step& step = pass.program.steps[index];
        const StepMeasurement& measured = pass.steps[index];
        if (step.kind == Step::Kind::Enter)
            open.push_back({index, resolution.dtypeOf(step.module)});
        OpenCall& call = open.back();
        call.explained = call.explained || isExplained(index);
        DType used = measured.results.count > 0 ? measured.dtype : DType::Fp64;
        DType inherited = DType::Fp64;
        bool readsWeight = false;
        bool meetsFormat = false;
        for (const std::size_t operand : step.operands) {
            if (const Slot& slot = pass.program.slots[operand]; slot.kind == Slot::Kind::Weight) {
                used = coarser(used, resolution.tensors[slot.index]);
                readsWeight = true;
                isQuantised[operand] = resolution.formats.contains(slot.index);
            }
            meetsFormat = meetsFormat || isQuantised[operand];
            inherited = coarser(inherited, lineage[operand]);
        }
        for (const std::size_t result : step.results) {
            lineage[result] = coarser(inherited, used);
            isQuantised[result] = meetsFormat;
        }
        call.explained = call.explained || meetsFormat;
        call.dtype = coarser(call.dtype, used);
        call.rounds = call.rounds || measured.computes || (measured.results.count > 0 && readsWeight);
        if (step.kind != Step::Kind::Leave)
            continue;

        // A wide module magnifies the rounding of a half one before it a little, which is no loss of its own.
        const DType dtype = isHalf(call.dtype) ? call.dtype : coarser(call.dtype, inherited);
        const double error = measured.error.value_or(0);
        const double inputError = pass.steps[call.enter].error.value_or(0);
        // Against a reference that is no finer, the error may as well be the reference's.
        const bool lossy = coarser(pass.referenceDType, dtype) != pass.referenceDType && call.rounds &&
                           !call.explained && std::isfinite(error) && error > kNotableGrowth * inputError &&
                           error > kNotableEpsilons * limitsOf(dtype).epsilon;
        if (lossy)
            found.push_back({call.enter, index, error, inputError, dtype});
        OpenCall& caller = open[open.size() - 2];
        caller.explained = caller.explained || call.explained || lossy;
        caller.dtype = coarser(caller.dtype, call.dtype);
        caller.rounds = caller.rounds || call.rounds;
        open.pop_back();
    }
    return found;
}

Growth largestGrowth(const Program& program, const LossyCall& call, const std::map<std::size_t, double>& errors)
{
    std::map<std::size_t, double> errorOfSlot;
    Growth worst{call.leave, 0};
    for (std::size_t index = call.enter + 1; index < call.leave; ++index) {
        const Step& step = program.steps[index];
        double before = std::max(call.inputError, limitsOf(call.dtype).epsilon);
        for (const std::size_t operand : step.operands)
            before = std::max(before, errorOfSlot[operand]);
        const auto own = errors.find(index);
        const double after = own != errors.end() && std::isfinite(own->second) ? own->second : before;
        for (std::size_t i = 0; i < step.results.size(); ++i)
            errorOfSlot[step.results[i]] = step.operation ? after : errorOfSlot[step.operands[i]];
        if (step.operation && own != errors.end() && after / before > worst.factor)
            worst = {index, after / before};
    }
    return worst;
}

} // namespace halfwise
