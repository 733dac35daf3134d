#include "app/probe/PythonInterpreter.h"

#include <utility>

// The process that loads this library defines these functions. They are the same in every CPython from 3.10 on, so one
// build serves all, with no headers of Python's.
// NOLINTBEGIN(readability-identifier-naming)
extern "C" {
int PyGILState_Check();
int PyGILState_Ensure();
void PyGILState_Release(int state);
void* PyEval_SaveThread();
void PyEval_RestoreThread(void* thread);
void* PyEval_GetFrame();
void* PyFrame_GetBack(void* frame);
void* PyFrame_GetCode(void* frame);
int PyFrame_GetLineNumber(void* frame);
void* PyObject_GetAttrString(void* object, const char* name);
const char* PyUnicode_AsUTF8(void* text);
void PyErr_Clear();
void Py_IncRef(void* object);
void Py_DecRef(void* object);
}
// NOLINTEND(readability-identifier-naming)

namespace halfwise::probe {

const std::string* PythonInterpreter::ownFileOf(void* code)
{
    const auto [entry, isNew] = m_files.try_emplace(code);
    if (isNew) {
        Py_IncRef(code);
        void* name = PyObject_GetAttrString(code, "co_filename");
        const char* text = name ? PyUnicode_AsUTF8(name) : nullptr;
        if (!text)
            PyErr_Clear();
        const std::string file = text ? text : "";
        Py_DecRef(name);
        const auto begins = [&](const std::string& prefix) { return file.starts_with(prefix); };
        const auto ends = [&](const std::string& suffix) { return file.ends_with(suffix); };
        if (!file.empty() && std::ranges::none_of(m_prefixes, begins) && std::ranges::none_of(m_suffixes, ends))
            entry->second = file;
    }
    return entry->second ? &*entry->second : nullptr;
}

Line PythonInterpreter::currentLine()
{
    const int state = PyGILState_Ensure();
    Line line;
    void* frame = PyEval_GetFrame();
    Py_IncRef(frame);
    while (frame) {
        void* code = PyFrame_GetCode(frame);
        if (const std::string* file = ownFileOf(code))
            line = {file, PyFrame_GetLineNumber(frame)};
        void* caller = line.file || code == m_outermost ? nullptr : PyFrame_GetBack(frame);
        Py_DecRef(code);
        Py_DecRef(std::exchange(frame, caller));
    }
    PyGILState_Release(state);
    return line;
}

void PythonInterpreter::withoutLock(const std::function<void()>& wait)
{
    void* thread = PyGILState_Check() != 0 ? PyEval_SaveThread() : nullptr;
    wait();
    if (thread)
        PyEval_RestoreThread(thread);
}

} // namespace halfwise::probe
