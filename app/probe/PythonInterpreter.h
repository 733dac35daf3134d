#pragma once

#include "core/probe/Interpreter.h"

namespace halfwise::probe {

/// The CPython, from 3.10 on, that has loaded this library. Its lock guards the members.
class PythonInterpreter : public Interpreter
{
public:
    /// Files whose names begin with one of the `prefixes`, or end with one of the `suffixes`, are not the program's
    /// own. A search for a line ends at a frame that runs the code object `outermost`.
    PythonInterpreter(std::vector<std::string> prefixes, std::vector<std::string> suffixes, const void* outermost)
        : m_prefixes(std::move(prefixes)), m_suffixes(std::move(suffixes)), m_outermost(outermost)
    {
    }

    Line currentLine() override;
    void withoutLock(const std::function<void()>& wait) override;

private:
    /// Returns the file of a code object, or null if that is not the program's own.
    const std::string* ownFileOf(void* code);

    std::vector<std::string> m_prefixes;
    std::vector<std::string> m_suffixes;
    const void* m_outermost;
    std::unordered_map<const void*, std::optional<std::string>>
        m_files; ///< By code object, each of which is kept alive.
};

} // namespace halfwise::probe
