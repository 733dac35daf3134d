#include "core/diff/CheckpointDiff.h"

#include "core/base/Text.h"
#include "core/checkpoint/encoded/Encoded.h"
#include "core/checkpoint/encoded/Numbers.h"
#include "core/diff/NameMatching.h"
#include "core/diff/PieceReader.h"
#include "core/plan/tree/Blocks.h"

#include <algorithm>
#include <numeric>

namespace halfwise {
namespace {

/// Returns the dtype of a tensor's real numbers, of which a complex value has two.
DType componentOf(DType dtype)
{
    return dtype == DType::Complex32    ? DType::Fp16
           : dtype == DType::Complex64  ? DType::Fp32
           : dtype == DType::Complex128 ? DType::Fp64
                                        : dtype;
}

std::string obstacleBetween(const StoredTensor& first, const StoredTensor& second)
{
    if (first.data.shape != second.data.shape)
        return "The shapes differ.";
    for (const StoredTensor* tensor : {&first, &second}) {
        if (isUndecodable(*tensor) || !canWiden(componentOf(tensor->data.dtype)))
            return fmt::format("Halfwise cannot decode {}.", tensor->storedAs());
    }
    const auto isComplex = [](const StoredTensor& tensor) {
        return familyOf(tensor.data.dtype) == DTypeFamily::Complex;
    };
    return isComplex(first) == isComplex(second) ? "" : "Only one is complex.";
}

/// Compares one pair of tensors after another, and reports the progress over all of them.
class TensorComparer
{
public:
    TensorComparer(double values, const Progress& progress) : m_total(std::max(values, 1.0)), m_progress(progress) {}

    ValueChanges compare(const TensorData& first, const TensorData& second)
    {
        // One tensor pushes its pieces, and the other is asked for as many values. Asking is free if it lies in place.
        const bool pushesFirst = !PieceReader::isInPlace(first);
        const TensorData& pushed = pushesFirst ? first : second;
        const TensorData& asked = pushesFirst ? second : first;
        const std::size_t pushedWidth = byteWidth(componentOf(pushed.dtype));
        const std::size_t askedWidth = byteWidth(componentOf(asked.dtype));
        ValueChanges changes;
        m_reader.start(asked);
        pushed.read([&](Bytes piece) {
            for (Bytes rest = piece; !rest.empty();) {
                const Bytes other = m_reader.take(rest.size() / pushedWidth * askedWidth);
                const std::size_t count = other.size() / askedWidth;
                changes.merge(changesBetween(componentOf(first.dtype), (pushesFirst ? rest : other).data(),
                                             componentOf(second.dtype), (pushesFirst ? other : rest).data(), count));
                rest = rest.subspan(count * pushedWidth);
            }
            releasePages(piece);
            advance(piece.size() / byteWidth(pushed.dtype));
        });
        m_reader.finish();
        releasePages(first.bytes); // those of a strided view, whose pieces are copies
        releasePages(second.bytes);
        return changes;
    }

private:
    void advance(std::uint64_t values)
    {
        constexpr double kLeastStep = 0.002;
        m_progress.throwIfCancelled();
        m_done += static_cast<double>(values) / m_total;
        if (m_done >= m_reported + kLeastStep)
            m_progress.report(std::min(m_reported = m_done, 1.0), "Comparing the weights");
    }

    double m_total;
    double m_done = 0;
    double m_reported = -1;
    const Progress& m_progress;
    PieceReader m_reader;
};

/// A compared tensor, with what the totals need to know of it.
struct ComparedPair {
    std::size_t first;
    std::size_t second;
    std::size_t original; ///< The position of the first pair with the same two weights, which is mostly its own.
    TensorDiff diff;
};

/// Pairs the tensors, and fills in the result's lists of those that are not compared.
std::vector<ComparedPair> pairTensors(const Checkpoint& first, const Checkpoint& second, CheckpointDiff& result)
{
    const NameMatching matching = matchNames(first, second);
    result.prefixes = matching.prefixes;
    std::vector<ComparedPair> pairs;
    std::vector<bool> isPaired(second.tensors.size());
    std::map<std::pair<std::size_t, std::size_t>, std::size_t> originals;
    for (std::size_t index = 0; index < first.tensors.size(); ++index) {
        const StoredTensor& one = first.tensors[index];
        const std::optional<std::size_t> counterpart = matching.counterparts[index];
        if (!counterpart) {
            result.onlyInFirst.push_back(one.name);
            continue;
        }
        const StoredTensor& other = second.tensors[*counterpart];
        isPaired[*counterpart] = true;
        TensorDiff diff{{one.name, other.name},
                        {std::string(one.storedAs()), std::string(other.storedAs())},
                        {one.data.shape, other.data.shape},
                        {one.storedBytes(), other.storedBytes()}};
        diff.obstacle = obstacleBetween(one, other);
        if (!diff.obstacle.empty()) {
            result.notCompared.push_back(std::move(diff));
            continue;
        }
        const std::pair weights{one.tiedTo.value_or(index), other.tiedTo.value_or(*counterpart)};
        const std::size_t original = originals.try_emplace(weights, pairs.size()).first->second;
        diff.tiedTo = original < pairs.size() ? pairs[original].diff.name() : "";
        pairs.push_back({index, *counterpart, original, std::move(diff)});
    }
    for (std::size_t index = 0; index < second.tensors.size(); ++index) {
        if (!isPaired[index])
            result.onlyInSecond.push_back(second.tensors[index].name);
    }
    return pairs;
}

void comparePairs(const Checkpoint& first, const Checkpoint& second, std::vector<ComparedPair>& pairs,
                  const Progress& progress)
{
    double values = 0;
    for (std::size_t index = 0; index < pairs.size(); ++index)
        values +=
            pairs[index].original == index ? static_cast<double>(first.tensors[pairs[index].first].data.count()) : 0;
    try {
        TensorComparer comparer(values, progress);
        for (std::size_t index = 0; index < pairs.size(); ++index) {
            ComparedPair& pair = pairs[index];
            pair.diff.changes = pair.original < index ? pairs[pair.original].diff.changes
                                                      : comparer.compare(first.tensors[pair.first].data,
                                                                         second.tensors[pair.second].data);
        }
    } catch (const Error&) {
        first.throwIfChanged(); // the likelier cause
        second.throwIfChanged();
        throw;
    }
    first.throwIfChanged();
    second.throwIfChanged();
}

/// Sorts the tensors into the result, and adds the modules around them.
void sortIntoModules(const ModuleTree& tree, std::vector<ComparedPair> pairs, CheckpointDiff& result)
{
    std::vector<std::size_t> order(pairs.size());
    std::iota(order.begin(), order.end(), 0);
    std::vector<double> errors;
    for (const ComparedPair& pair : pairs)
        errors.push_back(pair.diff.changes.error());
    std::ranges::stable_sort(order, std::greater(), [&](std::size_t index) { return errors[index]; });

    // A module is added with its worst tensor, so each list of children comes out sorted.
    std::vector<std::optional<std::size_t>> places(tree.modules().size());
    places[ModuleTree::kRoot] = 0;
    result.modules = {{.worstError = order.empty() ? 0 : errors[order[0]]}};
    const auto placeOf = [&](std::size_t module, double error, const auto& self) -> std::size_t {
        if (const std::optional<std::size_t> place = places[module])
            return *place;
        const std::size_t parent = self(tree.modules()[module].parent, error, self);
        result.modules[parent].children.push_back(result.modules.size());
        result.modules.push_back({.path = tree.modules()[module].path, .parent = parent, .worstError = error});
        return places[module].emplace(result.modules.size() - 1);
    };
    std::multimap<std::size_t, std::size_t> ownersOfTies;
    std::vector<bool> isTied(pairs.size());
    for (std::size_t index = 0; index < pairs.size(); ++index)
        isTied[index] = isTied[pairs[index].original] = pairs[index].original != index;
    for (const std::size_t index : order) {
        const std::size_t owner = placeOf(tree.ownerOf(pairs[index].first), errors[index], placeOf);
        result.modules[owner].tensors.push_back(result.tensors.size());
        if (isTied[index])
            ownersOfTies.emplace(pairs[index].original, owner);
        else
            result.modules[owner].changes.merge(pairs[index].diff.changes);
        result.tensors.push_back(std::move(pairs[index].diff)); // its `changes`, plain numbers, stay behind too
    }
    for (std::size_t module = result.modules.size(); module-- > 1;)
        result.modules[result.modules[module].parent].changes.merge(result.modules[module].changes);
    // A tied tensor counts once in each module whose subtree holds any of its names.
    std::vector<std::size_t> lastAdded(result.modules.size(), pairs.size());
    for (const auto& [original, owner] : ownersOfTies) {
        for (std::size_t module = owner; lastAdded[module] != original; module = result.modules[module].parent) {
            lastAdded[module] = original;
            result.modules[module].changes.merge(pairs[original].diff.changes);
        }
    }
}

/// Notes the names that one checkpoint lacks only because it stores a tied tensor once.
void noteOtherNames(const ModuleTree& tree, const std::vector<std::string>& unpaired, std::string_view side,
                    std::vector<std::string>& notes)
{
    std::vector<std::size_t> missing(tree.tensors().size());
    std::vector<std::size_t> indices;
    for (const std::string& name : unpaired) {
        indices.push_back(tree.findTensor(name).value());
        ++missing[tree.identityOf(indices.back())];
    }
    std::vector<std::string> names;
    for (const std::size_t index : indices) {
        if (missing[tree.identityOf(index)] < tree.namesOf(index).size())
            names.push_back(tree.tensors()[index].name);
    }
    if (!names.empty())
        notes.push_back(fmt::format("The {} ties {} to {} that both hold.", side, listing(names, 3),
                                    names.size() == 1 ? "a tensor" : "tensors"));
}

void addDiffNotes(const ModuleTree& first, const ModuleTree& second, const std::vector<ComparedPair>& pairs,
                  CheckpointDiff& result)
{
    const std::array<std::string_view, 2> sides{"first", "second"};
    for (std::size_t side = 0; side < sides.size(); ++side) {
        const ModuleTree& tree = side == 0 ? first : second;
        if (!result.prefixes[side].empty())
            result.notes.push_back(fmt::format("The names of the {} were matched without '{}'.", sides[side],
                                               printable(result.prefixes[side])));
        noteOtherNames(tree, side == 0 ? result.onlyInFirst : result.onlyInSecond, sides[side], result.notes);
        for (const std::string& note : tree.checkpoint().notes)
            result.notes.push_back(fmt::format("On the {}: {}", sides[side], note));
    }
    std::vector<std::string> codes;
    for (const ComparedPair& pair : pairs) {
        const TensorData& one = first.tensors()[pair.first].data;
        const TensorData& other = second.tensors()[pair.second].data;
        const DType narrow = isPlanDType(one.dtype) ? other.dtype : one.dtype;
        if (isPlanDType(one.dtype) != isPlanDType(other.dtype) && bitWidth(narrow) == 8 && narrow != DType::Bool &&
            pair.diff.changes.error() > 1)
            codes.push_back(pair.diff.name());
    }
    if (!codes.empty())
        result.notes.push_back(fmt::format(
            "On one side these seem to be codes, and were compared without their scales: {}.", listing(codes, 3)));
    if (pairs.empty() && (result.formats[0] == "gguf") != (result.formats[1] == "gguf"))
        result.notes.emplace_back("llama.cpp renames a model's tensors and reorders some. Compare a GGUF file with "
                                  "another, such as the unquantised one that it was made from.");
}

} // namespace

std::size_t CheckpointDiff::changedTensors() const
{
    return static_cast<std::size_t>(
        std::ranges::count_if(tensors, [](const TensorDiff& tensor) { return tensor.changes.changed > 0; }));
}

std::string CheckpointDiff::verdict() const
{
    std::string text;
    const std::string compared = formatCount(tensors.size(), "tensor", "tensors");
    if (tensors.empty())
        text = notCompared.empty() ? "The checkpoints have no tensor name in common." : "No tensor could be compared.";
    else if (changedTensors() == 0)
        text = fmt::format("No value differs in the {} compared.", compared);
    else
        text = fmt::format("{} of {} changed, {}. The worst is {}, with an error of {}.", formatCount(changedTensors()),
                           compared,
                           total().nonFinite > 0
                               ? "and inf or NaN came or went in " + formatCount(total().nonFinite, "place", "places")
                               : "with an error of " + errorText(total().error()) + " over all",
                           printable(tensors[0].name()), errorText(tensors[0].changes.error()));
    if (!changedNames.empty())
        text += fmt::format(" The changes are in {}.", changedNames);
    std::vector<std::string> rest;
    for (const auto& [count, where] :
         {std::pair{tensors.empty() ? 0 : notCompared.size(), "could not be compared"},
          {onlyInFirst.size(), onlyInFirst.size() == 1 ? "is only in the first" : "are only in the first"},
          {onlyInSecond.size(), onlyInSecond.size() == 1 ? "is only in the second" : "are only in the second"}}) {
        if (count > 0)
            rest.push_back(fmt::format(
                "{} {}", rest.empty() ? formatCount(count, "tensor", "tensors") : formatCount(count), where));
    }
    return rest.empty() ? text : fmt::format("{} {}.", text, listing(rest, rest.size()));
}

CheckpointDiff diffCheckpoints(const std::shared_ptr<const Checkpoint>& first,
                               const std::shared_ptr<const Checkpoint>& second, const Progress& progress)
{
    progress.report(0, "Matching the names");
    const ModuleTree firstTree(first);
    CheckpointDiff result{{first->path().string(), second->path().string()},
                          {std::string(first->format->name), std::string(second->format->name)},
                          {first->byteCount(), second->byteCount()}};
    std::vector<ComparedPair> pairs = pairTensors(*first, *second, result);
    comparePairs(*first, *second, pairs, progress);
    addDiffNotes(firstTree, ModuleTree(second), pairs, result);
    sortIntoModules(firstTree, std::move(pairs), result);
    std::vector<const std::string*> changed;
    for (const TensorDiff& tensor : result.tensors) {
        if (tensor.changes.changed > 0)
            changed.push_back(&tensor.name());
    }
    if (changed.size() > 1 && changed.size() < result.tensors.size())
        result.changedNames = describeTensors(firstTree, changed, 3);
    return result;
}

} // namespace halfwise
