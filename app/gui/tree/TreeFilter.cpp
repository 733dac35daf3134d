#include "app/gui/tree/TreeFilter.h"

#include "core/base/Text.h"
#include "core/plan/tree/Blocks.h"

#include <sstream>

namespace halfwise {
namespace {

enum class Fit : char { No, Itself, WithSubtree };

/// True if the text holds `word` in any case. `word` must be in lower case.
bool holdsWord(std::string_view text, std::string_view word)
{
    // Most names are in lower case already, and the C library searches those far faster.
    if (std::count_if(text.begin(), text.end(), [](char c) { return static_cast<unsigned char>(c - 'A') < 26; }) > 0)
        return lowerCase(text).find(word) != std::string::npos;
    return text.find(word) != std::string_view::npos;
}

/// How each module and tensor fits the terms so far.
class Fits
{
public:
    explicit Fits(const ModuleTree& tree)
        : m_tree(tree), m_modules(tree.modules().size(), Fit::WithSubtree), m_tensors(tree.tensors().size(), true)
    {
    }

    void narrow(const auto& fitOfModule, const auto& tensorFits)
    {
        for (std::size_t module = 0; module < m_modules.size(); ++module) {
            if (m_modules[module] != Fit::No)
                m_modules[module] = std::min(m_modules[module], fitOfModule(module));
        }
        for (std::size_t tensor = 0; tensor < m_tensors.size(); ++tensor)
            m_tensors[tensor] = m_tensors[tensor] && tensorFits(tensor);
    }

    void narrowTo(const std::vector<std::size_t>& modules, const std::vector<std::size_t>& tensors)
    {
        std::vector<bool> hasModule(m_modules.size()), hasTensor(m_tensors.size());
        for (const std::size_t module : modules)
            hasModule[module] = true;
        for (const std::size_t tensor : tensors)
            hasTensor[tensor] = true;
        narrow([&](std::size_t module) { return hasModule[module] ? Fit::Itself : Fit::No; },
               [&](std::size_t tensor) -> bool { return hasTensor[tensor]; });
    }

    void collect(std::size_t module, std::vector<Item>& items) const
    {
        if (m_modules[module] != Fit::No)
            items.push_back({Item::Kind::Module, module});
        if (m_modules[module] == Fit::WithSubtree)
            return;
        for (const std::size_t tensor : m_tree.modules()[module].tensors) {
            if (m_tensors[tensor])
                items.push_back({Item::Kind::Tensor, tensor});
        }
        for (const std::size_t child : m_tree.modules()[module].children)
            collect(child, items);
    }

private:
    const ModuleTree& m_tree;
    std::vector<Fit> m_modules;
    std::vector<char> m_tensors;
};

void narrowToBlocks(Fits& fits, const ModuleTree& tree, const std::string& name)
{
    const std::optional<std::size_t> module = tree.findModule(name);
    const std::optional<std::size_t> tensor = module ? std::nullopt : tree.findTensor(name);
    std::vector<std::size_t> tensors;
    for (const std::size_t owner : tensor ? inEveryBlock(tree, tree.ownerOf(*tensor)) : std::vector<std::size_t>()) {
        for (const std::size_t own : tree.modules()[owner].tensors) {
            if (lastPart(tree.tensors()[own].name) == lastPart(name))
                tensors.push_back(own);
        }
    }
    fits.narrowTo(module ? inEveryBlock(tree, *module) : std::vector<std::size_t>(), tensors);
}

void narrowToFindings(Fits& fits, const ModuleTree& tree, const std::vector<const Finding*>& findings,
                      const std::string& word)
{
    std::vector<std::size_t> modules;
    for (const Finding* finding : findings) {
        if (!holdsWord(infoOf(finding->kind).key, word) && !severityName(finding->severity).starts_with(word))
            continue;
        for (const std::string& path : finding->modules()) {
            if (const std::optional<std::size_t> module = tree.findModule(path))
                modules.push_back(*module);
        }
    }
    fits.narrowTo(modules, {});
}

} // namespace

TreeFilter::TreeFilter(const std::string& text)
{
    static const std::map<std::string, Kind> prefixes{
        {"type:", Kind::Type}, {"dtype:", Kind::DType}, {"stored:", Kind::Stored}, {"finding:", Kind::Finding}};
    const auto isPattern = [](const std::string& word) { return word.find_first_of("*?[") != std::string::npos; };
    std::istringstream words(text);
    for (std::string word; words >> word;) {
        const auto prefix = prefixes.find(lowerCase(word.substr(0, word.find(':') + 1)));
        if (word.starts_with("like:")) { // a name may hold spaces
            m_terms.push_back({Kind::Like, Glob(text.substr(text.find(word) + word.find(':') + 1))});
            return;
        }
        if (prefix != prefixes.end())
            m_terms.push_back({prefix->second, Glob(lowerCase(word.substr(prefix->first.size())))});
        else if (isPattern(word))
            m_terms.push_back({Kind::Pattern, Glob(word)});
        else
            m_terms.push_back({Kind::Word, Glob(lowerCase(word))});
    }
}

bool TreeFilter::followsState() const
{
    return std::any_of(m_terms.begin(), m_terms.end(),
                       [](const Term& term) { return term.kind == Kind::DType || term.kind == Kind::Finding; });
}

std::vector<Item> TreeFilter::matches(const ModelState& modelState, const PlanState& plan,
                                      const std::vector<const Finding*>& findings) const
{
    const ModuleTree& tree = *modelState.tree();
    const std::vector<Module>& modules = tree.modules();
    const auto whole = [](bool fits) { return fits ? Fit::WithSubtree : Fit::No; };
    const auto never = [](std::size_t /*tensor*/) { return false; };
    Fits fits(tree);
    for (const Term& term : m_terms) {
        const std::string& word = term.text.pattern();
        const bool isWholeName = LowBitFormat::named(word).value_or(LowBitFormat()).name() == word;
        const auto isNamed = [&](Item item) {
            const std::string name = term.kind == Kind::Stored ? plan.storedAs(item) : plan.plannedAs(item);
            return isWholeName ? name == word : !name.empty() && name.starts_with(word); // one format begins another
        };
        switch (term.kind) {
        case Kind::Word:
            fits.narrow(
                [&](std::size_t module) {
                    return holdsWord(modules[module].path, word)                                  ? Fit::WithSubtree
                           : holdsWord(modules[module].type, word) && module != ModuleTree::kRoot ? Fit::Itself
                                                                                                  : Fit::No;
                },
                [&](std::size_t tensor) { return holdsWord(tree.tensors()[tensor].name, word); });
            break;
        case Kind::Pattern:
            fits.narrow([&](std::size_t module) { return whole(term.text.accepts(modules[module].path)); },
                        [&](std::size_t tensor) { return term.text.accepts(tree.tensors()[tensor].name); });
            break;
        case Kind::Type:
            fits.narrow(
                [&](std::size_t module) {
                    const std::string type = lowerCase(modules[module].type);
                    return !type.empty() && (holdsWord(type, word) || term.text.accepts(type)) ? Fit::Itself : Fit::No;
                },
                never);
            break;
        case Kind::DType:
        case Kind::Stored:
            fits.narrow(
                [&](std::size_t module) {
                    return whole(isNamed({Item::Kind::Module, module}));
                },
                [&](std::size_t tensor) {
                    return isNamed({Item::Kind::Tensor, tensor});
                });
            break;
        case Kind::Finding: narrowToFindings(fits, tree, findings, word); break;
        case Kind::Like: narrowToBlocks(fits, tree, word); break;
        }
    }
    std::vector<Item> items;
    fits.collect(ModuleTree::kRoot, items);
    return items;
}

} // namespace halfwise
