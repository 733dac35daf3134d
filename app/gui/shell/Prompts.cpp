#include "app/gui/shell/Prompts.h"

#include "app/gui/exports/ExportDialog.h"
#include "app/gui/state/OutputPlaces.h"
#include "app/gui/state/Preferences.h"
#include "app/gui/widgets/Style.h"
#include "app/gui/widgets/plots/PlotFiles.h"
#include "core/base/AtomicFile.h"

#include <QFileDialog>
#include <QMessageBox>
#include <QRegularExpression>

namespace halfwise {
namespace {

const QString kOutputFolderKey = "export/folder";

bool isPlanFile(const QString& path)
{
    QFile file(path);
    return path.endsWith(".json") && file.open(QFile::ReadOnly) &&
           file.read(4096).replace('\0', "").contains("\"halfwise_plan\"");
}

} // namespace

Prompts::Prompts(QWidget& window, WindowState& state, Controllers& controllers, WeightScan& scan)
    : m_window(window), m_state(state), m_controllers(controllers), m_scan(scan)
{
    connect(&controllers.projects, &ProjectController::consentWanted, this,
            [this](const std::function<void()>& proceed) { afterConsent(proceed); });
    connect(&controllers.opening, &OpeningController::pathWanted, this, &Prompts::openPath);
}

QString Prompts::unsavedWork() const
{
    const std::vector<TrainingRun>& runs = m_state.training.all();
    QStringList sentences;
    if (!m_state.namedPlans.isSaved())
        sentences += tr("The named plans have changes that are not saved.");
    else if (m_state.project.hasUnsavedPlans() && !m_state.project.file().isEmpty())
        sentences += tr("The project has changes that are not saved.");
    else if (m_state.project.hasUnsavedPlans())
        sentences += tr("The plan has changes that are neither saved nor exported.");
    if (std::any_of(runs.begin(), runs.end(), std::mem_fn(&TrainingRun::needsConsentToDiscard)))
        sentences += tr("There are training steps whose record is not saved.");
    if (m_controllers.jobs.isDoing(JobQueue::Kind::Watch))
        sentences += tr("The watched script is still running, and would be stopped.");
    return sentences.join('\n');
}

void Prompts::afterConsent(const std::function<void()>& proceed)
{
    if (unsavedWork().isEmpty()) {
        proceed();
        return;
    }
    auto* question = new QMessageBox(QMessageBox::Question, tr("Unsaved Work"), unsavedWork(),
                                     QMessageBox::Discard | QMessageBox::Cancel, &m_window);
    question->setAttribute(Qt::WA_DeleteOnClose);
    question->setDefaultButton(QMessageBox::Cancel);
    question->button(QMessageBox::Discard)->setText(tr("&Discard Them"));
    connect(question->button(QMessageBox::Discard), &QAbstractButton::clicked, this, proceed, Qt::QueuedConnection);
    if (m_state.project.hasUnsavedPlans() && !m_state.model.isRecord()) {
        QPushButton* save = question->addButton(QMessageBox::Save);
        save->setText(tr("&Save the Project"));
        question->setDefaultButton(save);
        connect(
            save, &QPushButton::clicked, this, [=, this] { saveProject(false, [=, this] { afterConsent(proceed); }); },
            Qt::QueuedConnection);
    }
    question->open();
}

void Prompts::openPath(const QString& path)
{
    if (path.endsWith(".py")) { // the code may be the model of the open checkpoint
        m_sources.askForCode(path.toStdString());
        return;
    }
    m_controllers.files.read(tr("Reading %1").arg(fileNameOf(path)), [=, this] {
        return [=, this, isPlan = isPlanFile(path)] {
            if (!isPlan)
                afterConsent([this, path] { m_controllers.opening.open({path.toStdString()}); });
            else if (m_state.model.tree())
                m_controllers.plans.load(path);
            else
                m_controllers.messages.fail(About::Request, tr("%1 is a plan. Open its model first.").arg(path));
        };
    });
}

void Prompts::openPaths(const QStringList& paths)
{
    if (paths.size() == 1)
        openPath(paths[0]);
    else
        afterConsent([=, this] { m_controllers.opening.openToDiff(paths[0].toStdString(), paths[1].toStdString()); });
}

void Prompts::openExample(const Example& example)
{
    afterConsent([this, example] { m_controllers.opening.openExample(example); });
}

void Prompts::openRecent(const Project& project, const QString& file)
{
    afterConsent([=, this] { m_controllers.opening.openRecent(project, file); });
}

void Prompts::askToOpenFile()
{
    askForFile(tr("Open"),
               tr("Checkpoints, models, projects and records (%1 *.tar *.distcp *.py *.halfwise *.index.json "
                  "*.index.*.json config.json model_index.json);;All files (*)")
                   .arg(qt(filePatterns())),
               [this](const QString& path) { openPath(path); });
}

void Prompts::askToOpenFolder()
{
    askForFile(tr("Open Folder"), {}, [this](const QString& path) { openPath(path); });
}

void Prompts::askToLoadPlan()
{
    askForFile(tr("Load Plan"), tr("Plans and projects (*.json *.halfwise)"),
               [this](const QString& path) { m_controllers.plans.load(path); });
}

void Prompts::askToAddRecord()
{
    askForFile(tr("Add the Curves of a Record"), tr("Records (*.h5 *.hdf5);;All files (*)"),
               [this](const QString& path) { m_controllers.records.add({path}); });
}

QString Prompts::baseName() const
{
    return suggestedExportName(m_state).section('-', 0, -2);
}

void Prompts::saveProject(bool asNew, const std::function<void()>& then)
{
    const auto save = [=, this](const QString& path) { m_controllers.projects.save(path, then); };
    if (asNew || m_state.project.file().isEmpty())
        askToSave(tr("Save Project"), tr("Projects (*.halfwise)"), baseName(), save);
    else
        save(m_state.project.file());
}

void Prompts::askToSavePlan()
{
    askToSave(tr("Save Plan"), tr("Plans (*.json)"), baseName() + "-plan",
              [this](const QString& path) { m_controllers.plans.save(path); });
}

void Prompts::askToSaveRecord(RecordController::Subject what)
{
    askToSave(tr("Save Record"), tr("Records (*.h5)"),
              baseName() + (what == RecordController::Subject::Run ? "-run" : "-training"),
              [this, what](const QString& path) { m_controllers.records.save(what, path); });
}

void Prompts::askToSaveReport()
{
    askToSave(tr("Save Report"), tr("Web pages (*.html)"), baseName(),
              [this](const QString& path) { m_controllers.projects.saveReport(path); });
}

void Prompts::askToSavePlot(Plot& plot)
{
    const auto save = [this, &plot](const QString& path) {
        const auto job = [=, this, content = plotFileContent(plot, path),
                          inputs = m_state.inputFiles()](const Progress& progress) {
            inputs.checkOutput("The plot", path.toStdString());
            progress.throwIfCancelled();
            saveText(path.toStdString(), content);
            return [=, this] { m_controllers.messages.succeed(tr("Saved the plot as %1.").arg(fileNameOf(path))); };
        };
        m_controllers.files.start(tr("Saving %1").arg(fileNameOf(path)), job);
    };
    askToSave(tr("Save Plot"), tr("Picture (*.png);;Vector drawing (*.pdf);;Its numbers (*.csv)"), baseName(),
              [=, this](const QString& path) { m_controllers.messages.attempt([&] { save(path); }); });
}

std::function<QString()> Prompts::deferredStem(const QString& name, const QStringList& suffixes) const
{
    const QString& project = m_state.project.file();
    const QStringList others{project.isEmpty() ? QString() : QFileInfo(project).path(),
                             Preferences::value(kOutputFolderKey).toString()};
    return [=, model = m_state.model.model()] {
        return unusedStem(folderForOutputs(QStringList(folderBeside(model)) + others), name, suffixes);
    };
}

void Prompts::askToExport(const std::optional<OptimizerSettings>& optimizer)
{
    if (const Model& model = m_state.model.model(); !model.hasWeightsHere()) {
        m_controllers.messages.note(
            About::Request,
            tr("The weights are on %1, so the export is made there. Save the plan, copy it there, and "
               "run:\nhalfwise convert %2 --plan plan.json -o model.safetensors")
                .arg(qt(model.server->host), qt(model.shellArguments())),
            {tr("Save Plan…"), [this] { askToSavePlan(); }});
        return;
    }
    QStringList suffixes;
    for (const ExportKind& kind : exportKindsOf(m_state, false))
        suffixes += kind.suffix;
    m_controllers.files.read(tr("Choosing a name"), [=, this,
                                                     stem = deferredStem(suggestedExportName(m_state), suffixes),
                                                     model = m_state.model.model(), tree = m_state.model.tree()] {
        return [this, optimizer, path = stem(), isComponent = componentFolder(model, *tree).has_value()] {
            auto* dialog = new ExportDialog(m_state, m_scan, exportKindsOf(m_state, isComponent), path, &m_window);
            dialog->setAttribute(Qt::WA_DeleteOnClose);
            connect(dialog, &QDialog::accepted, this, [=, this] {
                ExportOptions options = dialog->options();
                options.optimizer = optimizer;
                Preferences::setValue(kOutputFolderKey, qt(options.path.parent_path().string()));
                m_controllers.exports.exportTo(options);
            });
            dialog->open();
        };
    });
}

QFileDialog& Prompts::fileDialog(const QString& title, const QString& folder, const QString& filter, const FileUse& use)
{
    auto* dialog = new QFileDialog(&m_window, title, folder, filter);
    dialog->setAttribute(Qt::WA_DeleteOnClose);
    connect(dialog, &QFileDialog::fileSelected, this, [this, use](const QString& path) {
        m_folder = QFileInfo(path).absolutePath();
        use(path);
    });
    return *dialog;
}

void Prompts::askForFile(const QString& title, const QString& filter, const FileUse& use)
{
    QFileDialog& dialog = fileDialog(title, m_folder, filter, use);
    dialog.setFileMode(filter.isEmpty() ? QFileDialog::Directory : QFileDialog::ExistingFile);
    dialog.open();
}

void Prompts::askToSave(const QString& title, const QString& filter, const QString& name, const FileUse& use)
{
    const QRegularExpression pattern(R"(\*(\.\w+))");
    QStringList suffixes;
    for (const QRegularExpressionMatch& match : pattern.globalMatch(filter))
        suffixes += match.captured(1);
    const auto remember = [use](const QString& path) {
        Preferences::setValue(kOutputFolderKey, QFileInfo(path).absolutePath());
        use(path);
    };
    m_controllers.files.read(tr("Choosing a name"), [=, this, stem = deferredStem(name, suffixes)] {
        return [=, this, proposed = QFileInfo(stem() + suffixes[0])] {
            QFileDialog& dialog = fileDialog(title, proposed.path(), filter, remember);
            dialog.setAcceptMode(QFileDialog::AcceptSave);
            dialog.setDefaultSuffix(suffixes[0]);
            dialog.selectFile(proposed.fileName());
            connect(&dialog, &QFileDialog::filterSelected, &dialog, [&dialog, pattern](const QString& chosen) {
                dialog.setDefaultSuffix(pattern.match(chosen).captured(1));
            });
            dialog.open();
        };
    });
}

} // namespace halfwise
