#pragma once

// Edits a model's JSON configuration for an export. The edits work on the text, since Python writes numbers such as
// Infinity that a JSON parser refuses.

#include "core/checkpoint/Conversion.h"

namespace halfwise {

/// The module in which an exported folder carries its plan as code, and that module's file.
inline const std::string kPlanCodeModule = "halfwise_plan";
inline const std::string kPlanCodeName = "halfwise_plan.py";

/// Returns whether a JSON configuration is that of a model which the Auto classes of transformers load.
bool isTransformersConfig(std::string_view config);
/// Returns the name of the class that a model was saved from, or an empty text.
std::string architectureOf(std::string_view config);
std::optional<DType> configuredDType(std::string_view config);
/// Returns the dtype that holds all weights, since `from_pretrained` gives them one. Absent if no weight has changed.
std::optional<DType> commonDType(const std::vector<ExportedTensor>& tensors);

/// Returns a model's JSON configuration with the plan's code as the "AutoConfig" of its "auto_map". The model's own
/// entry stays, under another key.
std::string withPlanCode(std::string_view config);
/// Undoes `withPlanCode`, also after transformers has saved the configuration again.
std::string withoutPlanCode(std::string_view config);

/// Returns a model's JSON configuration with its "dtype" and "torch_dtype" entries set to `dtype`.
std::string withDType(std::string_view config, DType dtype);

/// Returns a model's JSON configuration with "transformers_weights" set to `name`, if it has that entry.
std::string withWeightsName(std::string_view config, const std::string& name);

/// Returns a model's JSON configuration with each absolute path cut to its last component, or to the hub id for a path
/// in the Hugging Face cache.
std::string withoutLocalPaths(std::string_view config);

/// Returns a configuration file with its absolute paths shortened. Any other file is returned unchanged.
SideFile withoutLocalPaths(SideFile file);

SideFile sideFileOf(std::string name, std::string text);

} // namespace halfwise
