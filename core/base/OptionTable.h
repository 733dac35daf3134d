#pragma once

#include <algorithm>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace halfwise {

/// A row in the table of the options that set the members of `Values`. The command line's parsing and help, the manual
/// page, shell completion and the JSON of `Values` all follow from the rows.
template <class Values>
struct Option {
    const char* key; ///< The option's JSON key. With dashes for underscores, it is its command-line name.
    /// What --help shows after the option: a placeholder such as "PATH", or the allowed values, as in "cpu|cuda:N".
    const char* valueName = "";
    const char* help = "";

    // A row sets `flag`, `text`, or both `format` and `parse`.
    bool Values::*flag = nullptr;
    std::string Values::*text = nullptr;
    std::string (*format)(const Values&) = nullptr;
    void (*parse)(Values&, const std::string&) = nullptr;

    /// If set, `text` holds a whole number of at least this value, or nothing.
    std::optional<unsigned> least;
    bool repeats = false; ///< True if the option may be given several times. `text` then has a line for each value.
    bool isPath = false;  ///< True if the option's value may be a path, which a project file saves as relative.

    /// Returns the option's name on the command line, such as "--weights-set".
    std::string name() const
    {
        std::string dashed = std::string("--") + key;
        std::replace(dashed.begin(), dashed.end(), '_', '-');
        return dashed;
    }

    /// Returns the option's allowed values, or none if any text is allowed. The N in "cuda:N" stands for a number.
    std::vector<std::string> choices() const
    {
        std::vector<std::string> words(1);
        for (const char letter : std::string_view(valueName)) {
            if (letter == '|')
                words.emplace_back();
            else
                words.back() += letter;
        }
        return words.size() > 1 ? words : std::vector<std::string>();
    }

    /// Returns the value, as a user would type it, of an option that is not a flag.
    std::string get(const Values& values) const { return text ? values.*text : format(values); }
    /// Sets an option that is not a flag from what a user typed.
    void set(Values& values, const std::string& typed) const
    {
        if (text)
            values.*text = typed;
        else
            parse(values, typed);
    }
};

/// Returns a JSON object with the key and the value of each option in `table`.
template <class AnyJson, class Table, class Values>
AnyJson optionsToJson(const Table& table, const Values& values)
{
    AnyJson json;
    for (const Option<Values>& option : table)
        json[option.key] = option.flag ? AnyJson(values.*option.flag) : AnyJson(option.get(values));
    return json;
}

/// Reads the options in `table` from a JSON object. A missing key leaves its member as it is, so a file that was saved
/// before an option existed still opens.
template <class AnyJson, class Table, class Values>
void optionsFromJson(const Table& table, const AnyJson& json, Values& values)
{
    for (const Option<Values>& option : table) {
        if (option.flag)
            values.*option.flag = json.value(option.key, values.*option.flag);
        else
            option.set(values, json.value(option.key, option.get(values)));
    }
}

} // namespace halfwise
