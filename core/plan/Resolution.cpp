#include "core/plan/Resolution.h"

#include "core/base/Error.h"
#include "core/base/Glob.h"
#include "core/base/Text.h"
#include "core/plan/training/OptimizerState.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>

namespace halfwise {
namespace {

struct Match {
    enum class Kind { Name, Type, Own, Input };
    Kind kind = Kind::Name;
    Glob glob;

    explicit Match(const std::string& text) : glob(text)
    {
        for (const auto& [prefix, named] :
             {std::pair{"type:", Kind::Type}, {"own:", Kind::Own}, {"input:", Kind::Input}}) {
            if (text.starts_with(prefix)) {
                kind = named;
                glob = Glob(text.substr(text.find(':') + 1));
            }
        }
    }
};

/// Returns the prefixes under which the checkpoint holds the model that a plan was saved for: the top level, or one
/// prefix for each weight set.
std::vector<std::string> prefixesOfSaved(const std::map<std::string, DType>& saved,
                                         const std::vector<StoredTensor>& tensors, const OptimizerState& optimizer)
{
    struct Count {
        std::size_t all = 0;
        std::size_t known = 0;
    };
    std::map<std::string, Count> counts;
    const StoredTensor* unknown = nullptr;
    for (std::size_t index = 0; index < tensors.size(); ++index) {
        const StoredTensor& tensor = tensors[index];
        if (!tensor.isConvertible() || optimizer.tensors[index])
            continue;
        unknown = unknown || saved.contains(tensor.name) ? unknown : &tensor;
        std::size_t start = 0;
        do {
            Count& count = counts[tensor.name.substr(0, start)];
            ++count.all;
            count.known += saved.count(tensor.name.substr(start));
        } while ((start = tensor.name.find('.', start) + 1) != 0);
    }
    if (!unknown)
        return {""};

    std::size_t most = 0;
    for (const auto& [prefix, count] : counts)
        most = std::max(most, count.known);
    std::vector<std::string> prefixes;
    for (const auto& [prefix, count] : counts) {
        // An average may lack the buffers. A few equal names, such as "weight", are chance.
        if (count.known == count.all && 2 * count.known > most && 4 * count.known > saved.size())
            prefixes.push_back(prefix);
    }
    if (prefixes.empty() || counts[""].known > 0)
        throw badInput("The plan was saved for another model: it does not know {}'{}'. Use it on that "
                       "model, or remove its \"resolved\" and match by name.",
                       counts[""].known > 0 ? "" : "any of this checkpoint's tensors, such as ", unknown->name);
    return prefixes;
}

class Resolver
{
public:
    explicit Resolver(const ModuleTree& tree) : m_tree(tree), m_optimizer(OptimizerState::of(tree))
    {
        m_result.tensors.reserve(tree.tensors().size());
        for (const StoredTensor& tensor : tree.tensors())
            m_result.tensors.push_back(tensor.data.dtype);
        m_result.reached.resize(tree.modules().size());
        m_result.reachedTensors.resize(tree.tensors().size());
        m_result.withoutAutocast.resize(tree.modules().size());
        for (const Module& module : tree.modules())
            m_result.modules.emplace_back(storedDType(module));
    }

    /// Lets formats reach the weights of these layers.
    void setLinearLayers(std::vector<LinearLayer> layers)
    {
        m_layers = std::move(layers);
        m_takesFormat.resize(m_tree.tensors().size());
        for (const LinearLayer& layer : m_layers) {
            if (layer.weight)
                m_takesFormat[*layer.weight] = true;
        }
    }

    /// Applies a rule, and returns false if it matches nothing.
    bool apply(const Rule& rule)
    {
        const Match match(rule.match);
        const std::optional<DType> dtype = rule.precision.dtype();
        if (!dtype)
            return applyFormat(match, rule.precision.format().value());
        if (match.kind == Match::Kind::Input)
            return applyToInputs(match, *dtype);

        const Reach reach = reachOf(match);
        for (const std::size_t module : reach.modules) {
            m_result.modules[module] = *dtype;
            m_result.reached[module] = true;
        }
        for (const std::size_t tensor : reach.tensors)
            assign(tensor, *dtype);
        return !reach.modules.empty() || !reach.tensors.empty();
    }

    /// Returns what a match reaches, unsorted and with repeats.
    Reach reachOf(const Match& match)
    {
        m_namesOptimizer = OptimizerState::isNamedBy(match.glob.pattern(), m_tree);
        select(match);
        followTies();
        for (std::size_t& module : m_modules)
            module = m_tree.modules()[module].identity;
        for (std::size_t& tensor : m_tensors)
            tensor = m_tree.identityOf(tensor);
        return {std::exchange(m_modules, {}), std::exchange(m_tensors, {})};
    }

    /// Returns the modules that a match reaches without following ties, unsorted and with repeats.
    std::vector<std::size_t> modulesOf(const Match& match)
    {
        m_namesOptimizer = false;
        if (match.kind != Match::Kind::Input)
            select(match);
        m_tensors.clear();
        return std::exchange(m_modules, {});
    }

    /// Returns for each module whether one of the matches reaches it under any of its names.
    std::vector<bool> markModules(const std::vector<std::string>& matches)
    {
        std::vector<bool> marked(m_tree.modules().size());
        for (const std::string& match : matches) {
            for (const std::size_t module : modulesOf(Match(match)))
                marked[m_tree.modules()[module].identity] = true;
        }
        for (std::size_t module = 0; module < marked.size(); ++module)
            marked[module] = marked[m_tree.modules()[module].identity];
        return marked;
    }

    /// Applies the plan's saved dtypes. A module takes the dtype of its first tensor, since a bare checkpoint says no
    /// more.
    void applySaved(const Plan& plan)
    {
        const std::map<std::string, DType>& saved = plan.saved.tensors;
        const std::vector<std::string> prefixes = prefixesOfSaved(saved, m_tree.tensors(), m_optimizer);
        for (std::size_t tensor = 0; tensor < m_tree.tensors().size(); ++tensor)
            m_result.tensors[tensor] = m_tree.tensors()[tensor].data.dtype;
        m_result.reachedTensors.assign(m_tree.tensors().size(), false);
        for (const std::string& prefix : prefixes) {
            for (const auto& [name, dtype] : saved) {
                const auto tensor = m_tree.findTensor(prefix + name);
                if (tensor && isConvertible(*tensor) && !m_optimizer.tensors[*tensor] &&
                    !plan.saved.asStored.contains(name))
                    assign(m_tree.identityOf(*tensor), dtype);
            }
        }
        // An optimiser's state follows the rules that name it, whatever dtypes were saved for it.
        for (const Rule& rule : std::span(plan.rules).first(plan.saved.ruleCount)) {
            const Match match(rule.match);
            const std::optional<DType> dtype = rule.precision.dtype();
            if (!dtype || !OptimizerState::isNamedBy(match.glob.pattern(), m_tree))
                continue;
            for (const std::size_t tensor : reachOf(match).tensors) {
                if (m_optimizer.tensors[tensor])
                    assign(tensor, *dtype);
            }
        }
        applySavedFormats(plan.saved);
        m_result.reached.assign(m_result.reached.size(), true);
        m_result.modules.clear();
        for (const Module& module : m_tree.modules())
            m_result.modules.emplace_back(storedDType(module));
    }

    /// Whether the saved dtypes cover this very checkpoint, and are not what the rules so far have made of it.
    bool contradicts(const Plan& plan) const
    {
        bool differs = false;
        for (std::size_t index = 0; index < m_tree.tensors().size(); ++index) {
            const StoredTensor& tensor = m_tree.tensors()[index];
            if (!isConvertible(index) || m_optimizer.tensors[index])
                continue;
            const auto known = plan.saved.tensors.find(tensor.name);
            if (known == plan.saved.tensors.end())
                return false;
            const DType saved = plan.saved.asStored.contains(tensor.name) ? tensor.data.dtype : known->second;
            differs = differs || saved != m_result.tensors[m_tree.identityOf(index)];
        }
        return differs;
    }

    Resolution finish(const Plan& plan)
    {
        m_result.autocast = plan.autocast;
        if (plan.autocast && !plan.noAutocast.empty())
            m_result.withoutAutocast = markModules(plan.noAutocast);
        for (std::size_t index = 0; index < m_tree.modules().size(); ++index) {
            m_result.modules[index] = m_result.modules[m_tree.modules()[index].identity];
            m_result.reached[index] = m_result.reached[m_tree.modules()[index].identity];
        }
        for (std::size_t index = 0; index < m_tree.tensors().size(); ++index)
            m_result.tensors[index] = m_result.tensors[m_tree.identityOf(index)];
        m_result.formats = quantisationsOf(m_tree, m_formats, m_result.tensors, plan);
        return std::move(m_result);
    }

private:
    bool isConvertible(std::size_t tensor) const { return m_tree.isConvertible(tensor); }

    void assign(std::size_t tensor, DType dtype)
    {
        m_result.tensors[tensor] = dtype;
        m_result.reachedTensors[tensor] = true;
        m_formats.erase(tensor);
    }

    bool applyFormat(const Match& match, const LowBitFormat& format)
    {
        bool any = false;
        for (const std::size_t tensor : match.kind == Match::Kind::Input ? Reach().tensors : reachOf(match).tensors) {
            if (m_takesFormat[tensor]) {
                m_formats.insert_or_assign(tensor, format);
                any = true;
            }
        }
        return any;
    }

    void applySavedFormats(const SavedResolution& saved)
    {
        m_formats.clear();
        std::map<std::string_view, std::optional<std::size_t>> weights;
        for (const LinearLayer& layer : m_layers)
            weights.emplace(layer.path, layer.weight);
        for (const SavedLayer& layer : saved.layers) {
            const std::optional<LowBitFormat> format = layer.format ? layer.format->format() : std::nullopt;
            const std::optional<std::size_t> weight = weights[layer.module];
            const std::optional<std::size_t> stored = m_tree.findTensor(layer.weight);
            if (format && weight)
                m_formats.insert_or_assign(*weight, *format);
            else if (format && !(stored && m_tree.tensors()[*stored].encoding)) // as in the plan's own export
                throw badInput("The plan gives {} the format {}, and this checkpoint has no such weight to quantise. "
                               "Use it on the model that it was saved for.",
                               moduleLabel(layer.module), format->name());
        }
        for (std::size_t index = 0; !m_formats.empty() && index < m_tree.tensors().size(); ++index) {
            const StoredTensor& tensor = m_tree.tensors()[index];
            if (tensor.data.shape.size() == 2 && isConvertible(index) && !saved.tensors.contains(tensor.name))
                throw badInput("The plan was saved for a model without '{}', so only this checkpoint's model can say "
                               "whether that takes a format. Name the model's folder.",
                               tensor.name);
        }
    }

    DType storedDType(const Module& module) const
    {
        const auto isParameter = [&](std::size_t tensor) {
            return isConvertible(tensor) && m_tree.tensors()[tensor].role != TensorRole::Buffer;
        };
        const auto own = std::find_if(module.tensors.begin(), module.tensors.end(), isParameter);
        if (own != module.tensors.end())
            return m_result.tensors[m_tree.identityOf(*own)];
        if (!m_result.modules.empty())
            return m_result.dtypeOf(module.parent);
        for (std::size_t tensor = 0; tensor < m_tree.tensors().size(); ++tensor) {
            if (isParameter(tensor) && !m_optimizer.tensors[tensor])
                return m_result.tensors[tensor];
        }
        return DType::Fp32;
    }

    bool applyToInputs(const Match& match, DType dtype)
    {
        bool any = false;
        for (const std::string& input : m_tree.checkpoint().inputs) {
            if (match.glob.accepts(input)) {
                m_result.inputs[input] = dtype;
                any = true;
            }
        }
        return any;
    }

    void select(const Match& match)
    {
        const bool withChildren = match.kind != Match::Kind::Own;
        if (match.kind != Match::Kind::Type && match.glob.isLiteral()) {
            if (const auto module = m_tree.findModule(match.glob.pattern()))
                addModule(*module, withChildren);
            if (const auto tensor = m_tree.findTensor(match.glob.pattern()); tensor && withChildren)
                addTensor(*tensor);
            return;
        }
        std::vector<bool> selected(m_tree.modules().size());
        for (std::size_t index = 0; index < selected.size(); ++index) {
            const Module& module = m_tree.modules()[index];
            selected[index] = (withChildren && selected[module.parent]) ||
                              match.glob.accepts(match.kind == Match::Kind::Type ? module.type : module.path);
            if (selected[index])
                addModule(index, false);
        }
        for (std::size_t index = 0; match.kind == Match::Kind::Name && index < m_tree.tensors().size(); ++index) {
            if (!selected[m_tree.ownerOf(index)] && match.glob.accepts(m_tree.tensors()[index].name))
                addTensor(index);
        }
    }

    void addModule(std::size_t index, bool withChildren)
    {
        if (m_optimizer.modules[index] && !m_namesOptimizer)
            return;
        const Module& module = m_tree.modules()[index];
        m_modules.push_back(index);
        for (const std::size_t tensor : module.tensors)
            addTensor(tensor);
        for (std::size_t i = 0; withChildren && i < module.children.size(); ++i)
            addModule(module.children[i], true);
    }

    void addTensor(std::size_t index)
    {
        if (isConvertible(index) && (m_namesOptimizer || !m_optimizer.tensors[index]))
            m_tensors.push_back(index);
    }

    /// Gives a tied tensor's precision to all modules that own it.
    void followTies()
    {
        const auto ownerIdentity = [&](std::size_t name) { return m_tree.modules()[m_tree.ownerOf(name)].identity; };
        std::set<std::size_t> owners;
        std::set<std::size_t> seen;
        for (const std::size_t tensor : m_tensors) {
            if (!m_tree.isTied(tensor) || !seen.insert(m_tree.identityOf(tensor)).second)
                continue;
            for (const std::size_t name : m_tree.namesOf(tensor)) {
                if (ownerIdentity(name) != ownerIdentity(tensor))
                    owners.insert({ownerIdentity(name), ownerIdentity(tensor)});
            }
        }
        for (const std::size_t owner : owners)
            addModule(owner, false);
    }

    const ModuleTree& m_tree;
    OptimizerState m_optimizer;
    Resolution m_result;
    std::vector<LinearLayer> m_layers;
    std::vector<bool> m_takesFormat; ///< by tensor
    std::map<std::size_t, LowBitFormat> m_formats;
    bool m_namesOptimizer = false;      ///< the current rule
    std::vector<std::size_t> m_modules; ///< what the current rule reaches
    std::vector<std::size_t> m_tensors;
};

/// Throws for a glob that Python, which applies an exported plan, would read differently from the C library.
void checkGlob(const std::string& match)
{
    if (match.find("[^") != std::string::npos || match.find("[[:") != std::string::npos)
        throw badInput("'{}' has [^...] or [[:class:]], which a plan does not know. Write [!0] or [0-9].", match);
}

/// Throws for a match that reaches nothing, with the nearest names of its kind.
[[noreturn]] void refuseWithNearest(const std::string& text, const ModuleTree& tree, bool withTensors)
{
    const Match match(text);
    if (match.kind == Match::Kind::Type && !tree.hasTypes())
        throw badInput("'{}' matches by class, and this checkpoint holds no class names. Match by name, or use a "
                       "capture of the model or a plan saved from one.",
                       text);

    std::vector<std::string> names;
    if (match.kind == Match::Kind::Input) {
        names = tree.checkpoint().inputs;
    } else {
        for (const Module& module : tree.modules())
            names.push_back(match.kind == Match::Kind::Type ? module.type : module.path);
        for (std::size_t i = 0; withTensors && match.kind == Match::Kind::Name && i < tree.tensors().size(); ++i)
            names.push_back(tree.tensors()[i].name);
        std::erase(names, "");
    }
    if (names.empty())
        throw badInput("'{}' matches nothing: the file holds no {}.", text,
                       match.kind == Match::Kind::Input ? "floating-point inputs" : "such names");
    throw badInput("'{}' matches nothing. The nearest names are: {}.", text,
                   fmt::join(nearestNames(match.glob.pattern(), names, 3), ", "));
}

[[noreturn]] void refuse(const Rule& rule, const ModuleTree& tree)
{
    const Match match(rule.match);
    if (rule.precision.format() && matchTester(tree)(rule.match))
        refuseFormatRule(rule, reachesOf({rule.match}, tree)[0].tensors, tree);
    const std::optional<std::size_t> tensor = tree.findTensor(rule.match);
    if (tensor && isPlanDType(tree.tensors()[*tensor].data.dtype))
        throw badInput("'{}' belongs to a quantised weight or a tensor subclass, so a plan does not change it.",
                       rule.match);
    if (tensor)
        throw badInput("'{}' is {}, and a plan changes only fp16, bf16, fp32 and fp64 tensors.", rule.match,
                       dtypeName(tree.tensors()[*tensor].data.dtype));

    const OptimizerState optimizer = OptimizerState::of(tree);
    for (std::size_t index = 0; match.kind == Match::Kind::Name && index < tree.tensors().size(); ++index) {
        const std::string& name = tree.tensors()[index].name;
        if (optimizer.tensors[index] && tree.isConvertible(index) && match.glob.accepts(name))
            throw badInput("'{}' matches only an optimiser's state, such as {}, and a rule reaches that only by naming "
                           "it. Begin the match with the optimiser's path.",
                           rule.match, printable(name));
    }
    refuseWithNearest(rule.match, tree, true);
}

} // namespace

Precision Resolution::precisionOfTensor(const ModuleTree& tree, std::size_t tensor) const
{
    const auto quantised = formats.find(tree.identityOf(tensor));
    return quantised == formats.end() ? Precision(tensors[tensor]) : quantised->second.format;
}

Precision Resolution::precisionOf(const ModuleTree& tree, std::size_t module) const
{
    for (std::size_t own = 0; !formats.empty() && own < tree.modules()[module].tensors.size(); ++own) {
        if (const Precision precision = precisionOfTensor(tree, tree.modules()[module].tensors[own]);
            precision.format())
            return precision;
    }
    return modules[module];
}

Resolution resolve(const Plan& plan, const ModuleTree& tree)
{
    Resolver resolver(tree);
    if (plan.hasFormats())
        resolver.setLinearLayers(linearLayersOf(tree, plan.saved));
    for (std::size_t index = 0; index < plan.rules.size(); ++index) {
        checkGlob(plan.rules[index].match);
        // A file's keys need not be the model's names, and then a glob can match some of what it should.
        const bool endsSaved = index + 1 == plan.saved.ruleCount && !tree.checkpoint().hasGraph;
        const bool takesSavedFormats =
            index < plan.saved.ruleCount && plan.rules[index].precision.format() && !tree.hasTypes();
        if (takesSavedFormats && plan.saved.layers.empty())
            refuseFormatRule(plan.rules[index], {}, tree);
        if (!takesSavedFormats && resolver.apply(plan.rules[index]) && !(endsSaved && resolver.contradicts(plan)))
            continue;
        if (index >= plan.saved.ruleCount || tree.checkpoint().hasGraph)
            refuse(plan.rules[index], tree);
        resolver.applySaved(plan);
        index = plan.saved.ruleCount - 1;
    }
    std::ranges::for_each(plan.noAutocast, checkGlob);
    if (tree.checkpoint().hasGraph && !plan.noAutocast.empty())
        checkNoAutocast(plan.noAutocast, tree);
    return resolver.finish(plan);
}

std::function<bool(const std::string&)> matchTester(const ModuleTree& tree)
{
    return [resolver = Resolver(tree)](const std::string& match) mutable {
        return resolver.apply({match, DType::Fp32});
    };
}

std::vector<Reach> reachesOf(const std::vector<std::string>& matches, const ModuleTree& tree)
{
    Resolver resolver(tree);
    std::vector<Reach> reaches;
    for (const std::string& text : matches) {
        const Match match(text);
        Reach& reach = reaches.emplace_back(match.kind == Match::Kind::Input ? Reach() : resolver.reachOf(match));
        for (std::vector<std::size_t>* indices : {&reach.modules, &reach.tensors}) {
            std::sort(indices->begin(), indices->end());
            indices->erase(std::unique(indices->begin(), indices->end()), indices->end());
        }
    }
    return reaches;
}

std::vector<bool> modulesMatching(const std::vector<std::string>& matches, const ModuleTree& tree)
{
    return Resolver(tree).markModules(matches);
}

std::vector<std::string> matchesOfModules(const std::vector<bool>& modules, const ModuleTree& tree)
{
    std::vector<bool> whole = modules;
    for (std::size_t module = whole.size(); module-- > 1;) {
        const std::size_t parent = tree.modules()[module].parent;
        whole[parent] = whole[parent] && whole[module];
    }
    if (whole[ModuleTree::kRoot])
        return {"*"};

    std::vector<std::string> matches;
    for (std::size_t index = 0; index < modules.size(); ++index) {
        const Module& module = tree.modules()[index];
        if (modules[index] && !whole[module.parent])
            matches.push_back((whole[index] ? "" : "own:") + literalMatch(module.path));
    }
    return matches;
}

void checkNoAutocast(const std::vector<std::string>& matches, const ModuleTree& tree)
{
    Resolver resolver(tree);
    for (const std::string& text : matches) {
        const Match match(text);
        if (!resolver.modulesOf(match).empty())
            continue;
        if (match.kind == Match::Kind::Input || tree.findTensor(text))
            throw badInput("'{}' is no module, and only a module can leave autocast. Name the module that uses it.",
                           text);
        refuseWithNearest(text, tree, false);
    }
}

} // namespace halfwise
