#include "app/cli/Commands.h"
#include "app/cli/Terminal.h"
#include "app/sources/Cache.h"
#include "core/base/JsonFields.h"
#include "core/base/Text.h"

namespace halfwise {

int cacheCommand(const Arguments& arguments)
{
    const std::uint64_t freed = arguments.clearsCache ? clearCache() : 0;
    const CacheContents contents = readCache();
    if (arguments.style.json) {
        OrderedJson json{{"folder", contents.folder.string()},
                         {"bytes", contents.bytes()},
                         {"limit", contents.limit},
                         {"freed", freed},
                         {"entries", OrderedJson::array()}};
        for (const CacheItem& item : contents.items)
            json["entries"].push_back({{"name", item.label()},
                                       {"kind", item.kind()},
                                       {"path", item.path.string()},
                                       {"bytes", item.bytes},
                                       {"idle_seconds", item.idle.count()},
                                       {"in_use", item.isInUse()}});
        fmt::print("{}\n", dumpJson(json, 2));
        return 0;
    }

    if (!contents.items.empty()) {
        Table table("llrl", {"Entry", "Kind", "Size", "Last used"});
        for (const CacheItem& item : contents.items)
            table.add({item.label(), std::string(item.kind()), formatBytes(item.bytes), item.lastUse()});
        table.print();
        fmt::print("\n");
    }
    if (arguments.clearsCache)
        printLines(stdout, fmt::format("Freed {}.", formatBytes(freed)));
    printLines(stdout, contents.summary());
    return 0;
}

} // namespace halfwise
