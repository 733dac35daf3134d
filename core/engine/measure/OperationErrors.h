#pragma once

#include "core/analysis/PrecisionLoss.h"
#include "core/engine/device/Scanner.h"
#include "core/engine/exec/Executor.h"

namespace halfwise {

/// The distance from the reference of each operation's results within the calls, by step. A normal pass compares only
/// at boundaries. Both executors are at the start of the same batch.
std::map<std::size_t, double> measureOperationErrors(Executor planned, Executor reference,
                                                     const std::vector<LossyCall>& calls,
                                                     const Scanner::Factory& scanner);

/// What the cast of one input does by itself: the distance of each operation's and each call's results, or the share of
/// integers that differ, up to and through `lastStep`. Steps and slots are those of `planned`, which does not run.
/// `reference` and `rounded` run one program, and are at the start of the same batch.
std::map<std::size_t, double> measureErrorsFromInput(const Program& planned, Executor reference, Executor rounded,
                                                     const InputCast& cast, std::size_t lastStep,
                                                     const Scanner::Factory& scanner);

} // namespace halfwise
