#include "core/report/record/Record.h"

#include "core/base/AtomicFile.h"
#include "core/base/Error.h"
#include "core/base/JsonFields.h"
#include "core/base/Text.h"
#include "core/numeric/Deviation.h"
#include "core/report/record/RecordedModel.h"
#include "core/report/record/Rows.h"

#include <numeric>

namespace halfwise {
namespace {

const std::string kVersionKey = "halfwise_record";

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
    if (!isRecord(checkpoint))
        throw badInput("{} is no record of a run. The commands run, train and watch write one with --record.", name);
    const auto held = hdf5::lock();
    m_storage = std::make_unique<Storage>(checkpoint.file);
    const hdf5::File& file = m_storage->file;
    const hdf5::Id attribute = file.own(H5Aopen(file, kVersionKey.c_str(), H5P_DEFAULT));
    m_version = 0;
    if (H5Sget_simple_extent_npoints(file.own(H5Aget_space(attribute))) == 1)
        file.check(H5Aread(attribute, H5T_NATIVE_INT, &m_version));
    if (m_version < 1 || m_version > kVersion)
        throw badInput("{} is a record of version {}, and this Halfwise reads up to version {}. Update Halfwise.", name,
                       m_version, kVersion);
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

bool Record::isRecord(const Checkpoint& file)
{
    return file.format == &formatNamed("hdf5") && file.folder.empty() && file.metadata.contains(kVersionKey);
}

void Record::checkDestination(const std::filesystem::path& path)
{
    if (std::error_code ignored; !std::filesystem::is_regular_file(path, ignored) || std::filesystem::is_empty(path))
        return;
    try {
        if (isRecord(*openCheckpoint(path)))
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
        m_run = report.get<RunReport>();
        m_run->verification.detail = report.at("verification_detail");
    } else {
        m_options = report.get<TrainOptions>();
        m_outcome = report.get<TrainingOutcome>();
    }
}

void Record::setRun(const RunReport& report)
{
    const auto held = hdf5::lock();
    m_run = report;
    OrderedJson json(report);
    json["verification_detail"] = report.verification.detail;
    m_storage->setText("kind", "run");
    m_storage->setText("report", dumpJson(json));

    Rows modules({});
    for (const ModuleReport& module : report.modules) {
        modules.nextItem();
        forEachActivationMeasure(module, [&](MeasureName name, const auto& measure) { modules.add(name, measure); });
        modules.add({"activations", "error"}, module.error);
        modules.add({"activations", "own_error"}, module.ownError);
        modules.add({"activations", "inherited_error"}, module.inheritedError);
    }
    Rows batches({});
    for (const BatchReport& batch : report.batches) {
        batches.nextItem();
        batches.add({"batches", "finite"}, static_cast<std::uint8_t>(batch.finite));
        batches.add({"batches", "loss"}, batch.loss);
        batches.add({"batches", "reference_loss"}, batch.referenceLoss);
        batches.add({"batches", "error"}, batch.error);
    }
    modules.appendTo(*m_storage->columns);
    batches.appendTo(*m_storage->columns);
}

void Record::startTraining(const TrainOptions& options)
{
    const auto held = hdf5::lock();
    m_options = options;
    m_storage->setText("kind", "train");
}

void Record::appendSteps(std::span<const StepSummary> steps)
{
    Rows curves({});
    for (const StepSummary& step : steps) {
        curves.nextItem();
        forEachCurve(step, [&](const char* name, const auto& value) { curves.add({"steps", name}, value); });
        curves.add({"steps", "step"}, std::uint64_t{step.step});
        curves.add({"steps", "skipped"}, static_cast<std::uint8_t>(step.skipped));
        curves.add({"steps", "has_loss"}, static_cast<std::uint8_t>(step.hasLoss));
    }
    curves.appendTo(*m_storage->columns);
}

void Record::addDetails(std::size_t first, std::size_t last, const StepDetail& detail, Rows& measures,
                        Rows& steps) const
{
    static const StepDetail absent{std::vector<ModuleReport>(1), std::vector<ModuleTraining>(1)};
    for (std::size_t module = 0; module < m_resolution.modules.size(); ++module) {
        const bool isPresent = module < detail.forward.size(); // a program may call a further model later on
        measures.nextItem();
        forEachMeasure(isPresent ? detail : absent, isPresent ? module : 0,
                       [&](MeasureName name, const auto& measure) { measures.add(name, measure); });
    }
    steps.nextItem();
    steps.add({"rows", "first_step"}, std::uint64_t{first});
    steps.add({"rows", "last_step"}, std::uint64_t{last});
}

void Record::append(const TrainingStep& step)
{
    const auto held = hdf5::lock();
    Rows measures({m_resolution.modules.size()});
    Rows steps({});
    addDetails(step.summary.step, step.summary.step, step.detail, measures, steps);
    measures.appendTo(*m_storage->columns);
    steps.appendTo(*m_storage->columns);
    appendSteps({&step.summary, 1});
    m_outcome = step.outcome;
}

void Record::setWatched(const TrainingReport& report, std::span<const std::shared_ptr<const DetailRow>> rows)
{
    constexpr std::size_t kCellsAtOnce = 512; // their histograms take 4 MB
    const auto held = hdf5::lock();
    m_storage->output->makePrivate();
    startTraining(report.options);
    m_outcome = report.outcome;
    appendSteps(report.steps);
    Rows measures({m_resolution.modules.size()});
    Rows steps({});
    for (std::size_t index = 0; index < rows.size(); ++index) {
        addDetails(rows[index]->first, rows[index]->last, rows[index]->detail, measures, steps);
        if ((index + 1) % (kCellsAtOnce / m_resolution.modules.size() + 1) == 0 || index + 1 == rows.size())
            measures.appendTo(*m_storage->columns);
    }
    steps.appendTo(*m_storage->columns);
}

void Record::writeOutcome()
{
    if (!m_options)
        return;
    OrderedJson json(*m_options);
    json.update(OrderedJson(m_outcome));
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

void Record::copyTo(const std::filesystem::path& destination, const Progress& progress)
{
    constexpr std::size_t kBytesAtOnce = std::size_t{256} << 10U;
    const std::string stage = "Saving " + destination.filename().string();
    checkDestination(destination);
    AtomicFile copy(destination);
    if (m_outcome.program)
        copy.makePrivate();
    {
        const auto held = hdf5::lock();
        if (m_storage->output) {
            writeOutcome();
            m_storage->file.check(H5Fflush(m_storage->file, H5F_SCOPE_LOCAL));
        }
        const SharedBytes content = m_storage->output ? m_storage->output->map() : m_storage->file.content();
        copy.expect(content.bytes.size());
        for (Bytes rest = content.bytes; !rest.empty(); rest = content.bytes.subspan(copy.size())) {
            progress.report(static_cast<double>(copy.size()) / static_cast<double>(content.bytes.size()), stage);
            copy.write(rest.first(std::min(rest.size(), kBytesAtOnce)));
        }
    }
    if (!m_storage->output)
        m_heading.tree->checkpoint().throwIfChanged();
    copy.flush();
    progress.report(1, stage);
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
    const std::size_t count =
        std::clamp<std::size_t>(columns.length("steps/loss"), m_outcome.program ? 0 : 1, Recipe::kMaxSteps);
    TrainingReport report{m_heading.plan, *m_options, std::vector<StepSummary>(count), m_outcome};
    if (count == 0)
        return report;
    const std::vector<std::uint8_t> skipped = columns.read<std::uint8_t>("steps/skipped", 0, count);
    const auto hasLoss =
        m_version > 1 ? columns.read<std::uint8_t>("steps/has_loss", 0, count) : std::vector<std::uint8_t>(count, 1);
    const std::vector<std::uint64_t> numbers = stepNumbers("steps/step", count);
    std::map<std::string, std::vector<double>> curves;
    for (std::size_t index = 0; index < count; ++index) {
        StepSummary& step = report.steps[index] = {
            .step = numbers[index], .skipped = skipped[index] != 0, .hasLoss = hasLoss[index] != 0};
        forEachCurve(step, [&](const std::string& name, auto& value) {
            if (index == 0)
                curves[name] = columns.read<double>("steps/" + name, 0, count);
            if (m_options->settings.reference || !name.starts_with("reference_"))
                value = curves[name][index];
        });
    }
    return report;
}

std::vector<std::uint64_t> Record::stepNumbers(const std::string& name, std::size_t count) const
{
    std::vector<std::uint64_t> numbers(count);
    std::iota(numbers.begin(), numbers.end(), 0); // version 1 has every step
    if (m_version > 1 && count > 0)
        numbers = m_storage->columns->read<std::uint64_t>(name, 0, count);
    if (!std::ranges::is_sorted(numbers) || (count > 0 && numbers.back() >= std::numeric_limits<int>::max()))
        throw badInput("{} is damaged: its dataset {} is out of order. Record the run again.", m_storage->file.name(),
                       name);
    return numbers;
}

std::size_t Record::detailCount() const
{
    return std::min(m_storage->columns->length("activations/abs_max"), Recipe::kMaxSteps);
}

DetailRow Record::detailAt(std::size_t step) const
{
    const std::vector<Module>& modules = m_heading.tree->modules();
    DetailRow found{step, step, {{}, std::vector<ModuleTraining>(modules.size())}};
    for (std::size_t index = 0; index < modules.size(); ++index)
        found.detail.forward.push_back({modules[index].path, modules[index].type, m_resolution.dtypeOf(index)});

    const auto held = hdf5::lock();
    std::size_t row = step;
    if (m_outcome.program) {
        const std::vector<std::uint64_t> firsts = stepNumbers("rows/first_step", detailCount());
        if (firsts.empty())
            return found;
        row = static_cast<std::size_t>(
            std::max<std::ptrdiff_t>(std::ranges::upper_bound(firsts, step) - firsts.begin() - 1, 0));
        found.first = firsts[row];
        found.last = stepNumbers("rows/last_step", firsts.size())[row];
    }
    Rows rows({modules.size()});
    for (std::size_t index = 0; index < modules.size(); ++index) {
        rows.nextItem();
        forEachMeasure(found.detail, index, [&](MeasureName name, auto& measure) {
            if (m_version > 1 || (std::string_view(name.own) != "peak" && std::string_view(name.own) != "headroom"))
                rows.take(*m_storage->columns, name, row, index, measure);
        });
    }
    return found;
}

Record::Ranges Record::ranges(std::size_t columns, const ModuleTree& tree) const
{
    const auto held = hdf5::lock();
    const std::size_t count = m_version > 1 && m_options ? detailCount() : 0;
    const std::size_t modules = m_resolution.modules.size();
    const std::vector<std::uint64_t> firsts = stepNumbers("rows/first_step", count);
    const std::vector<std::uint64_t> lasts = stepNumbers("rows/last_step", count);
    const std::size_t width = count / columns + 1;
    std::vector<std::optional<std::size_t>> places;
    for (const Module& module : tree.modules())
        places.push_back(m_heading.tree->findModule(module.path));
    // A watched program's peak is that of the tensor closest to its limit. In a module that is wider than the rest of
    // the model, that is the result after its cast, and not the values for which the module was made wider.
    const auto limitOf = [this](std::size_t module) { return limitsOf(m_resolution.dtypeOf(module)).largest; };
    double least = HUGE_VAL;
    for (std::size_t module = 0; module < modules; ++module)
        least = std::min(least, limitOf(module));
    std::vector<std::size_t> wider;
    for (std::size_t module = 0; module < places.size(); ++module) {
        if (places[module] && limitOf(places[module].value_or(0)) > 2 * least)
            wider.push_back(module);
    }
    const auto larger = [](double a, double b) { return std::fmax(a, b); };
    Ranges ranges;
    for (std::size_t first = 0; first < count; first += width) {
        const std::size_t rows = std::min(width, count - first);
        const auto merged = [&](const std::string& name, double (*keep)(double, double)) {
            std::vector<double> values = m_storage->columns->read<double>(name, first, rows, {modules});
            for (std::size_t index = modules; index < values.size(); ++index)
                values[index % modules] = keep(values[index % modules], values[index]);
            std::vector<double> arranged(places.size());
            std::ranges::transform(places, arranged.begin(),
                                   [&](auto place) { return place ? values[*place] : std::nan(""); });
            return arranged;
        };
        ranges.steps.emplace_back(firsts[first], lasts[first + rows - 1]);
        ranges.peaks.push_back(merged("activations/peak", larger));
        const std::vector<double> largest =
            wider.empty() ? std::vector<double>() : merged("activations/abs_max", larger);
        for (const std::size_t module : wider) {
            if (largest[module] < -kMaskedBelow)
                ranges.peaks.back()[module] = largest[module];
        }
        ranges.headroom.push_back(merged("activations/headroom", [](double a, double b) { return std::fmin(a, b); }));
    }
    return ranges;
}

} // namespace halfwise
