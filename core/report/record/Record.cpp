#include "core/report/record/Record.h"

#include "core/base/AtomicFile.h"
#include "core/base/Error.h"
#include "core/base/JsonFields.h"
#include "core/base/Text.h"
#include "core/report/record/Columns.h"
#include "core/report/record/RecordedModel.h"

#include <variant>

namespace halfwise {
namespace {

const std::string kVersionKey = "halfwise_record";

template <class Measure>
Columns::Shape rowOf(Columns::Shape leading)
{
    if (Stored<Measure>::kWidth > 1)
        leading.push_back(Stored<Measure>::kWidth);
    return leading;
}

/// Gathers each measure over the modules, so that it can be written at once.
class Rows
{
public:
    /// `leading` is the shape of a row without a measure's own axis.
    explicit Rows(Columns::Shape leading) : m_leading(std::move(leading)) {}

    template <class Measure>
    void add(const std::string& name, const Measure& measure)
    {
        using Cells = std::vector<typename Stored<Measure>::Cell>;
        auto& [shape, any] = m_rows.try_emplace(name, rowOf<Measure>(m_leading), Cells()).first->second;
        auto& cells = std::get<Cells>(any);
        cells.resize(cells.size() + Stored<Measure>::kWidth);
        Stored<Measure>::write(measure, &cells[cells.size() - Stored<Measure>::kWidth]);
    }

    /// The measure of the `index`th module in that row of the file.
    template <class Measure>
    void take(Columns& columns, const std::string& name, std::size_t row, std::size_t index, Measure& measure)
    {
        using Cell = typename Stored<Measure>::Cell;
        if (!m_rows.contains(name))
            m_rows[name].second = columns.read<Cell>(name, row, 1, rowOf<Measure>(m_leading));
        Stored<Measure>::read(&std::get<std::vector<Cell>>(m_rows[name].second)[index * Stored<Measure>::kWidth],
                              measure);
    }

    void appendTo(Columns& columns) const
    {
        for (const auto& entry : m_rows)
            std::visit([&](const auto& cells) { columns.append(entry.first, cells, entry.second.first); },
                       entry.second.second);
    }

private:
    using AnyCells = std::variant<std::vector<double>, std::vector<std::int64_t>, std::vector<std::uint64_t>,
                                  std::vector<std::uint8_t>>;

    Columns::Shape m_leading;
    std::map<std::string, std::pair<Columns::Shape, AnyCells>> m_rows;
};

} // namespace

struct Record::Storage {
    explicit Storage(const std::filesystem::path& destination)
        : output(std::in_place, destination), file(*output, H5P_DEFAULT)
    {
    }
    explicit Storage(const std::shared_ptr<const MappedFile>& source) : file({source->bytes(), source}, source) {}

    void setText(const std::string& name, const std::string& text) const
    {
        if (file.check(H5Aexists(file, name.c_str())) > 0)
            file.check(H5Adelete(file, name.c_str()));
        file.setTextAttribute(file, name, text);
    }

    Json json(const std::string& name) const { return parseJson(file.textAttribute(file, name), "its " + name); }

    std::optional<AtomicFile> output;
    hdf5::File file;
    std::optional<Columns> columns{file};
};

Record::Record(const std::filesystem::path& destination, Heading heading)
    : m_heading(std::move(heading)), m_resolution(resolve(m_heading.plan, *m_heading.tree))
{
    checkDestination(destination);
    const auto held = hdf5::lock();
    m_storage = std::make_unique<Storage>(destination.empty() ? AtomicFile::scratchName() : destination);
    const hdf5::File& file = m_storage->file;
    const hdf5::Id version = file.own(H5Acreate2(file, kVersionKey.c_str(), H5T_NATIVE_INT,
                                                 file.own(H5Screate(H5S_SCALAR)), H5P_DEFAULT, H5P_DEFAULT));
    file.check(H5Awrite(version, H5T_NATIVE_INT, &kVersion));
    m_storage->setText("written_by", "Halfwise " HALFWISE_VERSION);
    m_storage->setText("model", validUtf8(m_heading.model));
    m_storage->setText("outline", dumpJson(outlineOf(*m_heading.tree)));
    m_storage->setText("plan", dumpJson(m_heading.plan.toJson()));

    std::map<std::string, std::vector<std::string>> texts;
    for (std::size_t index = 0; index < m_resolution.modules.size(); ++index) {
        texts["modules/path"].push_back(m_heading.tree->modules()[index].path);
        texts["modules/type"].push_back(m_heading.tree->modules()[index].type);
        texts["modules/dtype"].emplace_back(dtypeName(m_resolution.dtypeOf(index)));
    }
    for (const auto& [name, values] : texts)
        m_storage->columns->writeTexts(name, values);
}

Record::Record(const Checkpoint& checkpoint) : m_source(checkpoint.file)
{
    const std::string name = checkpoint.path().string();
    if (!isOne(checkpoint))
        throw badInput("{} is no record of a run. 'halfwise run' and 'halfwise train' write one with --record.", name);
    const auto held = hdf5::lock();
    m_storage = std::make_unique<Storage>(checkpoint.file);
    const hdf5::File& file = m_storage->file;
    const hdf5::Id attribute = file.own(H5Aopen(file, kVersionKey.c_str(), H5P_DEFAULT));
    int version = 0;
    if (H5Sget_simple_extent_npoints(file.own(H5Aget_space(attribute))) == 1)
        file.check(H5Aread(attribute, H5T_NATIVE_INT, &version));
    if (version != kVersion)
        throw badInput("{} is a record of version {}, and this Halfwise reads version {}. Update Halfwise.", name,
                       version, kVersion);
    try {
        m_heading.tree = treeFromOutline(m_storage->json("outline"), checkpoint);
        readDescription();
    } catch (const std::bad_alloc&) {
        throw;
    } catch (const std::exception& error) {
        throw badInput("{} is damaged: {}. Record the run again.", name, jsonProblem(error));
    }
}

Record::~Record()
{
    const auto held = hdf5::lock();
    m_storage.reset();
}

bool Record::isOne(const Checkpoint& file)
{
    return file.format == FileFormat::Hdf5 && file.folder.empty() && file.metadata.contains(kVersionKey);
}

void Record::checkDestination(const std::filesystem::path& path)
{
    if (std::error_code ignored; !std::filesystem::is_regular_file(path, ignored) || std::filesystem::is_empty(path))
        return;
    try {
        if (isOne(*openCheckpoint(path)))
            return;
    } catch (const Error&) { // what does not open is no record
    }
    throw badInput("{} exists and is no record, and a record replaces only another. Name another file.", path.string());
}

void Record::readDescription()
{
    const hdf5::File& file = m_storage->file;
    m_heading.model = validUtf8(file.textAttribute(file, "model"));
    m_heading.plan = Plan::fromJson(m_storage->json("plan"), "its plan");
    m_resolution = resolve(m_heading.plan, *m_heading.tree);
    const Json report = m_storage->json("report");
    if (report.at("modules").size() != m_resolution.modules.size())
        throw badInput("its report does not fit its modules");
    if (file.textAttribute(file, "kind") == "run") {
        m_run = RunReport::fromJson(report);
        m_run->verification.detail = report.at("verification_detail");
    } else {
        m_options = report.get<TrainOptions>();
        m_outcome = TrainingOutcome::fromJson(report);
    }
}

void Record::setRun(const RunReport& report)
{
    const auto held = hdf5::lock();
    m_run = report;
    OrderedJson json = report.toJson();
    json["verification_detail"] = report.verification.detail;
    m_storage->setText("kind", "run");
    m_storage->setText("report", dumpJson(json));

    Rows rows({});
    for (const ModuleReport& module : report.modules) {
        forEachActivationMeasure(module,
                                 [&](const std::string& name, const auto& measure) { rows.add(name, measure); });
        rows.add("activations/error", module.error);
        rows.add("activations/own_error", module.ownError);
        rows.add("activations/inherited_error", module.inheritedError);
    }
    for (const BatchReport& batch : report.batches) {
        rows.add("batches/finite", static_cast<std::uint8_t>(batch.finite));
        rows.add("batches/loss", batch.loss);
        rows.add("batches/reference_loss", batch.referenceLoss);
        rows.add("batches/error", batch.error);
    }
    rows.appendTo(*m_storage->columns);
}

void Record::startTraining(const TrainOptions& options)
{
    const auto held = hdf5::lock();
    m_options = options;
    m_storage->setText("kind", "train");
}

void Record::append(const TrainingStep& step)
{
    Rows modules({step.detail.forward.size()});
    for (std::size_t module = 0; module < step.detail.forward.size(); ++module)
        forEachMeasure(step.detail, module,
                       [&](const std::string& name, const auto& measure) { modules.add(name, measure); });
    Rows curves({});
    forEachCurve(step.summary, [&](const std::string& name, const auto& value) { curves.add("steps/" + name, value); });
    curves.add("steps/skipped", static_cast<std::uint8_t>(step.summary.skipped));

    const auto held = hdf5::lock();
    modules.appendTo(*m_storage->columns);
    curves.appendTo(*m_storage->columns);
    m_outcome = step.outcome;
}

void Record::writeOutcome()
{
    if (!m_options)
        return;
    OrderedJson json = *m_options;
    json.update(m_outcome.toJson());
    m_storage->setText("report", dumpJson(json));
}

void Record::commit()
{
    const auto held = hdf5::lock();
    writeOutcome();
    m_storage->columns.reset();
    m_storage->file.finish();
    m_storage->output->commit();
}

void Record::copyTo(const std::filesystem::path& destination)
{
    checkDestination(destination);
    AtomicFile copy(destination);
    {
        const auto held = hdf5::lock();
        if (m_storage->output) {
            writeOutcome();
            m_storage->file.check(H5Fflush(m_storage->file, H5F_SCOPE_LOCAL));
        }
        copy.write((m_storage->output ? m_storage->output->map() : m_storage->file.content()).bytes);
    }
    if (!m_storage->output)
        m_heading.tree->checkpoint().throwIfChanged();
    copy.commit();
}

std::optional<RunReport> Record::run() const
{
    return m_run;
}

std::optional<TrainingReport> Record::training() const
{
    const auto held = hdf5::lock();
    if (!m_options)
        return std::nullopt;
    Columns& columns = *m_storage->columns;
    const std::size_t count = std::clamp<std::size_t>(columns.length("steps/loss"), 1, Recipe::kMaxSteps);
    const std::vector<std::uint8_t> skipped = columns.read<std::uint8_t>("steps/skipped", 0, count);
    TrainingReport report{m_heading.plan, *m_options, std::vector<StepSummary>(count), m_outcome};
    std::map<std::string, std::vector<double>> curves;
    for (std::size_t index = 0; index < count; ++index) {
        report.steps[index].skipped = skipped[index] != 0;
        forEachCurve(report.steps[index], [&](const std::string& name, auto& value) {
            if (index == 0)
                curves[name] = columns.read<double>("steps/" + name, 0, count);
            if (m_options->settings.reference || !name.starts_with("reference_"))
                value = curves[name][index];
        });
    }
    return report;
}

StepDetail Record::detailAt(std::size_t step) const
{
    const std::vector<Module>& modules = m_heading.tree->modules();
    StepDetail detail{{}, std::vector<ModuleTraining>(modules.size())};
    Rows rows({modules.size()});
    const auto held = hdf5::lock();
    for (std::size_t index = 0; index < modules.size(); ++index) {
        detail.forward.push_back({modules[index].path, modules[index].type, m_resolution.dtypeOf(index)});
        forEachMeasure(detail, index, [&](const std::string& name, auto& measure) {
            rows.take(*m_storage->columns, name, step, index, measure);
        });
    }
    return detail;
}

} // namespace halfwise
