#include "core/engine/training/Trainability.h"

#include "core/base/Error.h"
#include "core/base/JsonFields.h"
#include "core/base/Text.h"
#include "core/checkpoint/pt2/Pt2Archive.h"
#include "core/engine/Engine.h"

#include <fmt/format.h>

namespace halfwise {
namespace {

/// Returns the entries of a list of names in the capture's manifest.
std::vector<std::string> listedIn(const Graph& graph, const char* key)
{
    const Pt2Archive archive(graph.tree->checkpoint().file);
    std::vector<std::string> names;
    for (const Json& name : archive.manifest() ? archive.manifest()->value(key, Json::array()) : Json::array())
        names.push_back(name.is_string() ? name.get<std::string>() : name.dump());
    return names;
}

/// The autograd functions and the hooks that decide the model's gradients.
std::vector<std::string> ownBackwardCode(const Graph& graph)
{
    std::vector<std::string> names = listedIn(graph, "own_backward");
    // A capture without that key has them in its notes.
    constexpr std::string_view kFunctions = "The backward code of ";
    for (const std::string& note : graph.trainingNotes) {
        if (note.starts_with(kFunctions))
            names.push_back(note.substr(kFunctions.size(), note.find(" is not captured") - kFunctions.size()));
        else if (note.starts_with("The model's hooks on gradients"))
            names.emplace_back("hooks on its gradients");
    }
    return names;
}

void requireLoss(const Graph& graph, PlannedModel& model, std::size_t batch)
{
    if (model.programFor(batch).program.loss && graph.batches[batch].hasLoss)
        return;
    for (const std::string& note : graph.notes) {
        if (note.starts_with("The loss cannot be traced"))
            throw badInput("Training needs a loss. {} Capture the model with a loss that does without that step.",
                           note);
    }
    throw badInput("Training needs a loss, and this model has none{}",
                   graph.batches[batch].hasLoss
                       ? ". Give its source a loss and targets, as halfwise.capture takes them, or have the model "
                         "return an output named 'loss'."
                       : " on these inputs. Add an array named 'target' to them.");
}

} // namespace

bool needsLiveTraining(const Graph& graph)
{
    return !ownBackwardCode(graph).empty() || !listedIn(graph, "opaque").empty();
}

void refuseIfUntrainable(const Graph& graph, PlannedModel& model)
{
    constexpr std::size_t kNamesShown = 5;
    if (std::vector<std::string> names = ownBackwardCode(graph); !names.empty()) {
        if (names.size() > kNamesShown) {
            names[kNamesShown] = fmt::format("and {} more", names.size() - kNamesShown);
            names.resize(kNamesShown + 1);
        }
        throw badInput(
            "The model has backward code of its own: {}. A capture does not hold that code, and without it the "
            "gradients would not be the model's. Train the model's source, or run your own loop under "
            "'halfwise watch'.",
            fmt::join(names, ", "));
    }
    if (const std::vector<std::string> names = listedIn(graph, "opaque"); !names.empty())
        throw badInput("The model calls {}, whose results Halfwise has recorded and cannot compute for other weights. "
                       "Train the model's source, or run your own loop under 'halfwise watch'.",
                       listing(names, kNamesShown));
    for (std::size_t batch = 0; batch < graph.batches.size(); ++batch)
        requireLoss(graph, model, batch);
    for (std::size_t index = 0; index < graph.tree->tensors().size(); ++index) {
        if (const at::Tensor& weight = model.weights().held(index); weight.defined() && weight.requires_grad())
            return;
    }
    throw badInput("There is nothing to train: no parameter of the model requires a gradient. Unfreeze some, and "
                   "capture it again.");
}

} // namespace halfwise
