#include "core/export/FolderContents.h"

#include "core/base/Error.h"
#include "core/base/Glob.h"
#include "core/base/Text.h"
#include "core/checkpoint/ModelFolder.h"

#include <algorithm>
#include <regex>

namespace halfwise {
namespace {

namespace fs = std::filesystem;

bool fitsAny(const std::string& name, std::initializer_list<const char*> patterns)
{
    return !name.starts_with('.') &&
           std::any_of(patterns.begin(), patterns.end(), [&](auto pattern) { return Glob(pattern).accepts(name); });
}

bool isLicenceOrCard(const std::string& name)
{
    const std::string extension = lowerCase(fs::path(name).extension().string());
    return (extension.empty() || extension == ".md" || extension == ".txt" || extension == ".pdf") &&
           fitsAny(lowerCase(name), {"readme.md", "model_card.md", "*licen[sc]e", "*licen[sc]e.md", "licen[sc]e*",
                                     "copying*", "notice", "notice.*", "use_policy.*"});
}

/// Whether the entry is no link, or one whose target is the folder's own. A snapshot in the hub's cache consists of
/// links to its repository's blobs.
bool liesWithin(const fs::path& root, const fs::path& path)
{
    std::error_code ignored;
    if (!fs::is_symlink(path, ignored))
        return true;
    const fs::path folder = fs::canonical(path.parent_path(), ignored);
    const fs::path target = (folder / fs::read_symlink(path, ignored)).lexically_normal();
    for (fs::path above = folder; above.has_relative_path(); above = above.parent_path()) {
        if (above.filename() == "snapshots" && target.parent_path() == above.parent_path() / "blobs")
            return true;
    }
    return staysWithinFolder(fs::canonical(path, ignored).lexically_relative(fs::canonical(root, ignored)));
}

/// The files that Python code imports from its own package, relative to its folder. Some may not exist.
std::vector<std::string> relativeImportsOf(std::string_view code)
{
    static const std::regex statement(R"(from \.([\w.]{0,200}) +import +(\([^)]{0,2000}|[\w, ]{0,400}))");
    static const std::regex word(R"(\w+)");
    std::vector<std::string> files;
    for (std::size_t start = 0; (start = code.find("from .", start)) != std::string_view::npos; ++start) {
        std::cmatch match;
        if (!std::regex_search(code.data() + start, code.data() + code.size(), match, statement,
                               std::regex_constants::match_continuous))
            continue;
        std::string module = match[1];
        const bool goesUp = module.starts_with('.');
        std::replace(module.begin(), module.end(), '.', '/');
        module.insert(0, goesUp ? ".." : "./");
        files.insert(files.end(), {module + ".py", module + "/__init__.py"});
        for (std::cregex_iterator name(match[2].first, match[2].second, word); name != std::cregex_iterator(); ++name)
            files.push_back(fmt::format("{}/{}.py", module, name->str()));
    }
    return files;
}

/// The names of the files of code that a configuration names, with all that they import. `load` gives a file's text.
std::set<std::string> namedCode(const std::vector<std::string>& candidates, const std::vector<SideFile>& files,
                                std::string_view pipelineIndex,
                                const std::function<std::optional<std::string>(const std::string&)>& load)
{
    std::vector<std::string> waiting;
    for (const std::string& name : candidates) {
        const std::string quoted = '"' + fs::path(name).stem().string();
        const auto namesClassInIt = [&](const SideFile& file) { // as in "modeling_x.XModel"
            const std::string_view text = asText(file.content.bytes);
            return fitsAny(file.name, {"*config*.json", "modules.json"}) &&
                   text.find(quoted + '.') != std::string_view::npos &&
                   text.find(quoted + '.') != text.find(quoted + ".py\"");
        };
        if (std::any_of(files.begin(), files.end(), namesClassInIt) ||
            pipelineIndex.find(quoted + '"') != std::string_view::npos)
            waiting.push_back(name);
    }
    std::set<std::string> found;
    while (!waiting.empty()) {
        const fs::path name = fs::path(waiting.back()).lexically_normal();
        waiting.pop_back();
        const auto code = staysWithinFolder(name) && !found.contains(name) ? load(name) : std::nullopt;
        if (!code)
            continue;
        found.insert(name);
        for (const std::string& imported : relativeImportsOf(*code))
            waiting.push_back(name.parent_path() / imported);
    }
    return found;
}

class FolderSurvey
{
public:
    FolderSurvey(fs::path root, const std::set<fs::path>& weights) : m_root(std::move(root))
    {
        for (const fs::path& path : weights) {
            m_weights.insert(fs::absolute(path).lexically_normal());
            m_isAdapter = m_isAdapter || path.filename().string().starts_with("adapter_model");
        }
    }

    FolderContents take()
    {
        addFolder(m_root, 0);
        addCode();
        listTheRest(m_root);
        if (!m_links.empty())
            m_contents.notes.push_back(fmt::format(
                "A link that leaves the folder is not followed. If the model needs {}, copy that into the export.",
                listing(m_links, 4)));
        return std::move(m_contents);
    }

private:
    static std::set<fs::path> entriesOf(const fs::path& folder)
    {
        std::error_code ignored;
        return {fs::directory_iterator(folder, ignored), fs::directory_iterator()};
    }

    /// The configuration is what makes the folder a model, wherever it is kept.
    bool mayFollow(const fs::path& path)
    {
        if (liesWithin(m_root, path) || (path == m_root / kConfigName && !modelConfigIn(m_root).empty()))
            return true;
        m_links.push_back(path.lexically_relative(m_root));
        return false;
    }

    void add(const fs::path& path)
    {
        if (std::error_code ignored; fs::is_regular_file(path, ignored) && mayFollow(path))
            m_contents.files.push_back(sideFileAt(m_root, path));
    }

    /// One of the further layers of a sentence-transformers model, such as "1_Pooling".
    bool isModuleFolder(const fs::path& folder) const
    {
        const std::string name = folder.filename();
        const auto namesIt = [&](const SideFile& file) {
            return (file.name == "modules.json" || file.name.ends_with("router_config.json")) &&
                   asText(file.content.bytes).find('"' + name + '"') != std::string_view::npos;
        };
        return std::any_of(m_contents.files.begin(), m_contents.files.end(), namesIt);
    }

    void addFolder(const fs::path& folder, int depth, bool withWeights = false)
    {
        const std::set<fs::path> entries = entriesOf(folder);
        for (const fs::path& path : entries) {
            const std::string name = path.filename();
            if (isLoaderFile(name) ? name != kAdapterConfigName || m_isAdapter
                                   : isLicenceOrCard(name) ||
                                         (withWeights && fitsAny(name, {"model.safetensors", "pytorch_model.bin"})))
                add(path);
        }
        for (const fs::path& path : entries) {
            const std::string name = path.filename();
            if (std::error_code ignored; depth == 2 || !fs::is_directory(path, ignored))
                continue;
            const bool isWhole = name == "additional_chat_templates" ||
                                 (name == "language_model" && m_contents.find("alphabet.json") != nullptr);
            if (isWhole && mayFollow(path)) {
                for (const fs::path& file : entriesOf(path)) {
                    if (fitsAny(file.filename(), {"*.jinja", "attrs.json", "unigrams.txt", "*.arpa", "*.bin*"}))
                        add(file);
                }
            } else if ((isModuleFolder(path) || fitsAny(name, {"*_tokenizer"})) && mayFollow(path)) {
                addFolder(path, depth + 1, isModuleFolder(path));
            }
        }
    }

    void addCode()
    {
        const auto load = [&](const fs::path& name) -> std::optional<std::string> {
            std::error_code ignored;
            const fs::path path = m_root / name;
            if (!fs::is_regular_file(path, ignored) ||
                (name.has_parent_path() && !liesWithin(m_root, path.parent_path())) || !mayFollow(path))
                return std::nullopt;
            return std::string(asText(MappedFile(path).bytes()));
        };
        std::vector<std::string> candidates;
        for (const fs::path& path : entriesOf(m_root)) {
            if (path.extension() == ".py")
                candidates.push_back(path.filename());
        }
        std::string index;
        for (const fs::path& path : {m_root / kPipelineIndex, m_root / ".." / kPipelineIndex}) {
            if (std::error_code ignored; fs::is_regular_file(path, ignored))
                index += asText(MappedFile(path).bytes());
        }
        std::set<std::string> names = namedCode(candidates, m_contents.files, index, load);
        names.merge(namedCode({"custom_generate/generate.py"}, {}, R"("generate")", load));
        for (const std::string& name : names)
            add(m_root / name);
    }

    void listTheRest(const fs::path& folder)
    {
        for (const fs::path& path : entriesOf(folder)) {
            std::error_code ignored;
            const std::string name =
                path.lexically_relative(m_root).string() + (fs::is_directory(path, ignored) ? "/" : "");
            const auto isInside = [&](const SideFile& file) { return file.name.starts_with(name); };
            if (name.ends_with('/') && std::any_of(m_contents.files.begin(), m_contents.files.end(), isInside))
                listTheRest(path);
            else if (!m_contents.find(name) && !m_weights.contains(fs::absolute(path).lexically_normal()) &&
                     !name.starts_with(".halfwise-"))
                m_contents.leftOut.push_back(name);
        }
    }

    fs::path m_root;
    std::set<fs::path> m_weights;
    bool m_isAdapter = false;
    std::vector<std::string> m_links;
    FolderContents m_contents;
};

/// A capture has kept the small files of its repository, some of which the model does not need.
FolderContents filesOfCapture(const Origin& origin)
{
    const std::vector<SideFile>& kept = origin.files;
    const bool hasAdapter = hasAdapterKeys(origin);
    const FolderContents all{kept};
    std::vector<std::string> candidates;
    for (const SideFile& file : kept) {
        if (file.name.ends_with(".py"))
            candidates.push_back(file.name);
    }
    const std::set<std::string> code = namedCode(candidates, kept, "", [&](const std::string& name) {
        const SideFile* file = all.find(name);
        return file ? std::optional(std::string(asText(file->content.bytes))) : std::nullopt;
    });
    FolderContents contents;
    for (const SideFile& file : kept) {
        const std::string name = fs::path(file.name).filename();
        if ((isLoaderFile(name) && (hasAdapter || name != kAdapterConfigName)) || isLicenceOrCard(name) ||
            code.contains(file.name) || (name != file.name && isWeightsFile(name)) || name.ends_with(".jinja"))
            contents.files.push_back(file);
        else
            contents.leftOut.push_back(file.name);
    }
    return contents;
}

} // namespace

const SideFile* FolderContents::find(std::string_view name) const
{
    const auto found = std::find_if(files.begin(), files.end(), [&](const auto& file) { return file.name == name; });
    return found == files.end() ? nullptr : &*found;
}

std::set<fs::path> filesOf(const Checkpoint& checkpoint)
{
    std::set<fs::path> files{checkpoint.file->path()};
    for (const Shard& shard : checkpoint.shards)
        files.insert(shard.file->path());
    for (const auto& linked : checkpoint.linkedFiles)
        files.insert(linked->path());
    return files;
}

SideFile sideFileAt(const fs::path& folder, const fs::path& path)
{
    const auto file = std::make_shared<const MappedFile>(path);
    return {path.lexically_relative(folder), {file->bytes(), file}, file};
}

bool isLoaderFile(const std::string& name)
{
    const bool configures =
        fitsAny(name, {"config.json", "generation_config.json", "*processor_config.json", "*tokenizer_config.json",
                       "*feature_extractor_config.json", "adapter_config.json", "scheduler_config.json",
                       "*quant*_config.json", "open_clip_config.json", "params.json", "modules.json",
                       "sentence_*_config.json", "config_sentence_transformers.json", "router_config.json"});
    return configures || fitsAny(name, {"tokenizer.json",
                                        "tokenizer.*.json",
                                        "tokenizer.model.v*",
                                        "*.tokenizer",
                                        "tekken.json",
                                        "special_tokens_map.json",
                                        "added_tokens.json",
                                        "*vocab.json",
                                        "*vocab.txt",
                                        "vocab.bpe",
                                        "vocab-*.json",
                                        "merges.txt",
                                        "dict.txt",
                                        "*.model",
                                        "*.spm",
                                        "*.tiktoken",
                                        "*.codes",
                                        "normalizer.json",
                                        "emoji.json",
                                        "byte_maps.json",
                                        "word_shape.json",
                                        "word_pronunciation.json",
                                        "alphabet.json",
                                        "chat_template.json",
                                        "chat_template.jinja"});
}

FolderContents modelFilesIn(const fs::path& folder, const std::set<fs::path>& weights)
{
    return FolderSurvey(folder.has_filename() ? folder : folder.parent_path(), weights).take();
}

std::string modelConfigOf(const Checkpoint& checkpoint)
{
    if (!checkpoint.hasGraph)
        return modelConfigIn(checkpoint.folder.empty() ? fs::absolute(checkpoint.file->path()).parent_path()
                                                       : checkpoint.folder);
    const auto found = std::ranges::find(checkpoint.origin.files, kConfigName, &SideFile::name);
    return found == checkpoint.origin.files.end() ? "" : std::string(asText(found->content.bytes));
}

FolderContents folderContentsOf(const Checkpoint& checkpoint)
{
    if (checkpoint.hasGraph)
        return filesOfCapture(checkpoint.origin);
    if (!checkpoint.folder.empty())
        return modelFilesIn(checkpoint.folder, filesOf(checkpoint));
    const fs::path folder = fs::absolute(checkpoint.file->path()).parent_path();
    if (modelConfigIn(folder).empty()) // a file may lie among anything
        return {};
    if (isShard(checkpoint.file->path()))
        throw badInput("{} is one shard of a model. Convert its folder.", checkpoint.file->path().string());
    return modelFilesIn(folder, filesOf(checkpoint));
}

} // namespace halfwise
