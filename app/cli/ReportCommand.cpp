#include "app/cli/Commands.h"
#include "core/report/record/Record.h"

namespace halfwise {

int reportCommand(const Arguments& arguments)
{
    const Record record(*openCheckpoint(arguments.model.source));
    const std::optional<RunReport> run = record.run();
    return run ? printReport(*run, arguments.style) : printReport(record.training().value(), arguments.style);
}

} // namespace halfwise
