#include "core/export/ExportRun.h"

#include "core/base/Text.h"
#include "core/export/CompressedFolder.h"
#include "core/export/EmbeddedPlan.h"
#include "core/export/ExportedConfig.h"
#include "core/numeric/Statistics.h"
#include "core/plan/WeightDamage.h"
#include "core/plan/training/OptimizerState.h"

#include <algorithm>
#include <set>

namespace halfwise {
namespace {

std::vector<ExportedTensor> everyTensor(const ModuleTree& tree, const Resolution& resolution)
{
    std::vector<ExportedTensor> tensors;
    for (std::size_t index = 0; index < tree.tensors().size(); ++index)
        tensors.push_back(
            {tree.tensors()[index].name, &tree.tensors()[index], resolution.tensors[index], tree.identityOf(index)});
    return tensors;
}

/// Returns for each module the innermost weight set that it lies in, or null.
std::vector<const WeightSet*> setsOfModules(const ModuleTree& tree)
{
    std::vector<const WeightSet*> sets(tree.modules().size());
    for (const WeightSet& set : tree.checkpoint().sets) {
        if (const auto module = tree.findModule(set.path))
            sets[*module] = &set;
    }
    for (std::size_t module = 0; module < sets.size(); ++module)
        sets[module] = sets[module] ? sets[module] : sets[tree.modules()[module].parent];
    return sets;
}

/// Says what was narrowed of an optimiser's state, and what no rule has reached.
void addOptimizerNotes(const ModuleTree& tree, const Resolution& resolution, std::vector<std::string>& notes)
{
    const OptimizerState optimizer = OptimizerState::of(tree);
    const std::vector<const WeightSet*> sets = setsOfModules(tree);
    std::set<std::string> narrowed;
    std::set<std::string> untouched;
    for (std::size_t index = 0; index < tree.tensors().size(); ++index) {
        const StoredTensor& tensor = tree.tensors()[index];
        if (!optimizer.tensors[index] || !tensor.isConvertible() || tree.isTied(index))
            continue;
        const std::size_t owner = tree.ownerOf(index);
        const std::string& path = optimizer.modules[owner] ? sets[owner]->path : tensor.name;
        if (!resolution.reachedTensors[index])
            untouched.insert(path);
        else if (isHalf(resolution.tensors[index]) && !isHalf(tensor.data.dtype))
            narrowed.insert(path);
    }
    if (!narrowed.empty())
        notes.push_back(fmt::format("The optimiser's state in {} was narrowed, so training will not resume as it was.",
                                    listing({narrowed.begin(), narrowed.end()}, 3)));
    else if (!untouched.empty())
        notes.push_back(fmt::format("The optimiser's state in {} stays as stored, since no rule names it.",
                                    listing({untouched.begin(), untouched.end()}, 3)));
}

} // namespace

std::vector<ExportedTensor> exportedTensors(const ModuleTree& tree, const Resolution& resolution)
{
    const Origin& origin = tree.checkpoint().origin;
    std::vector<ExportedTensor> tensors;
    for (std::size_t index = 0; origin.names.empty() && index < tree.tensors().size(); ++index) {
        const StoredTensor& tensor = tree.tensors()[index];
        if (tensor.encoding && !tensor.encoding->parts.empty()) {
            for (const StoredTensor& part : tensor.encoding->parts)
                tensors.push_back({part.name, &part, part.data.dtype});
        } else if (tensor.persistent) {
            tensors.push_back({tensor.name, &tensor, resolution.tensors[index], tree.identityOf(index)});
        }
    }
    for (const auto& [key, name] : origin.names) {
        if (const auto index = tree.findTensor(name))
            tensors.push_back({key, &tree.tensors()[*index], resolution.tensors[*index], tree.identityOf(*index)});
    }

    for (ExportedTensor& tensor : tensors) {
        const auto planned = tensor.identity ? resolution.formats.find(*tensor.identity) : resolution.formats.end();
        if (planned != resolution.formats.end())
            tensor.quantisation = planned->second;
    }

    // A tensor that the model does not hold follows the nearest module around it, with or without a base-model prefix.
    const auto moduleAround = [&](std::string path) {
        for (std::size_t dot = 0; (dot = path.rfind('.')) != std::string::npos;) {
            path.resize(dot);
            if (const auto module = tree.findModule(path))
                return *module;
            for (const std::size_t child : tree.modules()[ModuleTree::kRoot].children) {
                if (const auto module = tree.findModule(tree.modules()[child].path + '.' + path))
                    return *module;
            }
        }
        return ModuleTree::kRoot;
    };
    for (const StoredTensor& extra : origin.extras) {
        const std::size_t module = moduleAround(extra.name);
        // No rule can name a tensor that the model dropped, so it keeps its dtype if a cast would ruin it.
        const bool follows = isPlanDType(extra.data.dtype) && resolution.reached[module] &&
                             scanTensor(extra.data).absMax() <= limitsOf(resolution.dtypeOf(module)).largest &&
                             !damageOfCast(extra, resolution.dtypeOf(module), true);
        tensors.push_back({extra.name, &extra, follows ? resolution.dtypeOf(module) : extra.data.dtype});
    }
    return tensors;
}

bool isMixed(const ModuleTree& tree, const Resolution& resolution)
{
    std::map<const WeightSet*, std::set<DType>> floating;
    const OptimizerState optimizer = OptimizerState::of(tree);
    const std::vector<const WeightSet*> sets = setsOfModules(tree);
    for (std::size_t index = 0; index < tree.tensors().size(); ++index) {
        if (tree.tensors()[index].isConvertible() && !optimizer.tensors[index])
            floating[sets[tree.ownerOf(index)]].insert(resolution.tensors[index]);
    }
    if (tree.checkpoint().hasGraph) // a module with no tensors has a dtype too, which only its casts give it
        floating[nullptr].insert(resolution.modules.begin(), resolution.modules.end());
    for (const auto& [input, dtype] : resolution.inputs)
        floating[nullptr].insert(dtype);
    return std::any_of(floating.begin(), floating.end(), [](const auto& set) { return set.second.size() > 1; });
}

ExportRun::ExportRun(const ModuleTree& tree, const PlanToWrite& plan, Destination destination, const Progress& progress)
    : m_tree(tree), m_destination(std::move(destination)), m_progress(progress), m_plan(plan.plan),
      m_resolution(resolve(plan.plan, tree)), m_embedded(planToEmbed(plan, tree)),
      m_conversion((m_destination.rewrites || m_destination.kind == ExportFormat::Pt2 ? everyTensor : exportedTensors)(
                       tree, m_resolution),
                   m_destination.allowOverflow, "Writing " + m_destination.path.filename().string(), progress)
{
    const Checkpoint& checkpoint = tree.checkpoint();
    checkpoint.throwIfChanged();
    if (checkpoint.tensors.empty() && !checkpoint.hasGraph && !checkpoint.otherContent.empty())
        throw badInput("{} holds no tensors with values, only {}. Save the model's state_dict() with torch.save.",
                       checkpoint.path().string(), listing(checkpoint.otherContent, 3));
    if (!m_destination.path.empty())
        checkCompressedExport(tree, plan, m_resolution, m_destination.path, false);
    m_conversion.metadata = exportMetadata(tree, m_embedded, m_conversion.tensors());
}

AtomicFile& ExportRun::stage(const std::filesystem::path& path, const std::filesystem::path& nearby)
{
    AtomicFile& file = m_files.emplace_back(path, nearby);
    // Views and compression can make a rewritten file far smaller than its tensors.
    if (m_files.size() == 1 && !m_destination.rewrites) {
        const std::vector<std::size_t> firsts = m_conversion.firstOfTies();
        std::uint64_t bytes = 0;
        for (std::size_t index = 0; index < firsts.size(); ++index)
            bytes += firsts[index] == index || !m_destination.format->holdsTies
                         ? m_conversion.tensors()[index].byteCount()
                         : 0;
        file.expect(bytes);
    }
    return file;
}

std::string ExportRun::finishedConfig(std::string_view config) const
{
    if (!m_resolution.formats.empty())
        return withQuantisation(config, m_tree, m_plan, m_resolution);
    const std::optional<DType> dtype = commonDType(m_conversion.tensors());
    return dtype ? withDType(config, *dtype) : std::string(config);
}

ExportSummary ExportRun::write(const std::function<void(Conversion&)>& writer,
                               const std::function<void()>& beforeCommit)
{
    const Checkpoint& checkpoint = m_tree.checkpoint();
    try {
        writer(m_conversion);
        for (AtomicFile& file : m_files)
            file.flush();
    } catch (const Conversion::Refusal&) {
        checkpoint.throwIfChanged();
        return summary();
    } catch (const Error&) {
        checkpoint.throwIfChanged(); // the likelier cause
        throw;
    }
    checkpoint.throwIfChanged();
    m_progress.throwIfCancelled();

    if (beforeCommit)
        beforeCommit();
    ExportSummary result = summary();
    for (AtomicFile& file : m_files) {
        try {
            file.commit();
        } catch (const Error& error) {
            if (m_destination.kind != ExportFormat::Folder)
                throw;
            throw systemFailure("{} is incomplete, since only some of its files took their names. Export it again. {}",
                                m_destination.path.string(), error.what());
        }
        result.fileBytes += file.size();
    }
    result.written = true;
    result.leaveOut(leftOut());
    for (const std::string& note : notes()) {
        if (std::count(result.notes.begin(), result.notes.end(), note) == 0)
            result.notes.push_back(note);
    }
    return result;
}

ExportSummary ExportRun::examine()
{
    m_conversion.examine();
    m_tree.checkpoint().throwIfChanged();
    return summary();
}

ExportSummary ExportRun::summary() const
{
    ExportSummary result;
    result.tensors = m_conversion.tensors().size();
    for (const ExportedTensor& tensor : m_conversion.tensors())
        result.converted += tensor.dtype != tensor.stored->data.dtype || tensor.quantisation ? 1 : 0;
    result.mixed = isMixed(m_tree, m_resolution);
    result.overflows = m_conversion.overflows();
    return result;
}

std::vector<std::string> ExportRun::leftOut() const
{
    const Checkpoint& checkpoint = m_tree.checkpoint();
    std::vector<std::string> items = m_conversion.leftOut;
    if (!checkpoint.folder.empty() && m_destination.kind != ExportFormat::Folder)
        items.emplace_back("the folder's other files, such as its configuration");
    if (m_destination.rewrites || checkpoint.hasGraph)
        return items;

    items.insert(items.end(), checkpoint.otherContent.begin(), checkpoint.otherContent.end());
    for (const StoredTensor& tensor : checkpoint.tensors) {
        if (!tensor.persistent)
            items.push_back(tensor.name);
    }
    std::vector<std::string> keys;
    for (const auto& [key, text] : checkpoint.metadata) {
        if (!isOwnMetadata(key) && key != "format" && !m_destination.format->holdsAnyMetadata)
            keys.push_back(key);
    }
    if (!keys.empty())
        items.push_back(fmt::format("the metadata ({})", listing(keys, 4)));
    return items;
}

std::vector<std::string> ExportRun::notes() const
{
    const Checkpoint& checkpoint = m_tree.checkpoint();
    const std::vector<std::size_t> firsts = m_conversion.firstOfTies();
    std::vector<std::string> copies;
    std::vector<std::string> kept;
    std::vector<std::string> dequantised;
    std::vector<std::string> notes = m_conversion.notes;
    addOptimizerNotes(m_tree, m_resolution, notes);
    for (std::size_t index = 0; index < firsts.size(); ++index) {
        const ExportedTensor& tensor = m_conversion.tensors()[index];
        const DType stored = tensor.stored->data.dtype;
        if (firsts[index] != index && !m_destination.format->holdsTies)
            copies.push_back(tensor.key);
        if (tensor.stored->encoding)
            dequantised.push_back(tensor.key);
        else if (tensor.identity && tensor.stored->isFixed && isPlanDType(stored) &&
                 m_resolution.dtypeOf(m_tree.ownerOf(*tensor.identity)) != stored)
            kept.push_back(tensor.key);
    }
    if (!copies.empty())
        notes.push_back(fmt::format("{} has no ties, so each of these is a copy: {}.", m_destination.format->label,
                                    listing(copies, 3)));
    if (!dequantised.empty())
        notes.push_back(fmt::format("These were written dequantised, in a dtype that no rule changes: {}.",
                                    listing(dequantised, 3)));
    if (!kept.empty())
        notes.push_back(fmt::format("These belong to quantised weights or tensor subclasses, and keep their dtype: {}.",
                                    listing(kept, 3)));
    if (m_destination.rewrites && !checkpoint.format->isStateDict) // halfwise.load does not apply to such a file
        return notes;
    if (!m_resolution.formats.empty())
        std::ranges::move(compressedExportNotes(m_tree, m_plan, m_resolution), std::back_inserter(notes));
    if (!m_embedded.saved.repairs)
        notes.emplace_back("Its repairs are unchecked: no run has shown whether PyTorch accepts every call.");
    return notes;
}

Metadata mergedMetadata(Metadata source, const Metadata& own)
{
    std::erase_if(source, [](const auto& entry) { return isOwnMetadata(entry.first); });
    source.insert(own.begin(), own.end());
    return source;
}

} // namespace halfwise
