#include "app/sources/ScratchFile.h"

namespace halfwise {

ScratchFile::ScratchFile(const std::string& name)
    : m_entry(CacheEntry::create(CacheArea::Scratch, "job", "A file of a job")), m_path(m_entry->folder() / name)
{
}

ScratchFile::~ScratchFile()
{
    m_entry->discard();
}

} // namespace halfwise
