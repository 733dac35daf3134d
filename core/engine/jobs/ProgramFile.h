#pragma once

#include "core/engine/exec/PlannedModel.h"

#include <set>

namespace halfwise {

/// The repairs that a pass made and the guards that failed in it, by the index of the step.
struct Decisions {
    std::map<std::size_t, RepairActions> repairs;
    std::set<std::size_t> failedGuards;
};

/// Writes a batch's program with its converted weights, for Python to turn into a .pt2 file. See docs/formats.md.
void writeProgramFile(const std::filesystem::path& path, const Graph& graph, PlannedModel& model, std::size_t batch,
                      const Decisions& decisions);

} // namespace halfwise
