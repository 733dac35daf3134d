#include "app/sources/ScratchFile.h"

namespace halfwise {

ScratchFile::ScratchFile()
    : m_entry(CacheEntry::create(CacheArea::Scratch, "job", "Tensors of a job")),
      m_path(m_entry->folder() / "tensors.safetensors")
{
}

ScratchFile::~ScratchFile()
{
    m_entry->discard();
}

} // namespace halfwise
