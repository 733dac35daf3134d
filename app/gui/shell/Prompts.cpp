#include "app/gui/shell/Prompts.h"

#include "app/gui/exports/ExportDialog.h"
#include "app/gui/widgets/Style.h"
#include "app/gui/widgets/plots/PlotFiles.h"

#include <QFileDialog>
#include <QMessageBox>
#include <QRegularExpression>

namespace halfwise {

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
    const auto isPlan = [&] {
        QFile file(path);
        return path.endsWith(".json") && file.open(QFile::ReadOnly) &&
               file.read(4096).replace('\0', "").contains("\"halfwise_plan\"");
    };
    if (path.endsWith(".py")) // the code may be the model of the open checkpoint
        m_sources.askForCode(path.toStdString());
    else if (!isPlan())
        afterConsent([this, path] { m_controllers.opening.open({path.toStdString()}); });
    else if (m_state.model.tree())
        m_controllers.plans.load(path);
    else
        m_controllers.messages.fail(tr("%1 is a plan. Open its model first.").arg(path));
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
               {}, [this](const QString& path) { openPath(path); });
}

void Prompts::askToOpenFolder()
{
    askForFile(tr("Open Folder"), {}, {}, [this](const QString& path) { openPath(path); });
}

void Prompts::askToLoadPlan()
{
    askForFile(tr("Load Plan"), tr("Plans and projects (*.json *.halfwise)"), {},
               [this](const QString& path) { m_controllers.plans.load(path); });
}

void Prompts::askToAddRecord()
{
    askForFile(tr("Add the Curves of a Record"), tr("Records (*.h5 *.hdf5);;All files (*)"), {},
               [this](const QString& path) { m_controllers.records.add({path}); });
}

QString Prompts::baseName() const
{
    return suggestedExportName(m_state).section('-', 0, -2);
}

void Prompts::saveProject(bool asNew, const std::function<void()>& then)
{
    const auto save = [=, this](const QString& path) {
        if (m_controllers.projects.save(path) && then)
            then();
    };
    if (asNew || m_state.project.file().isEmpty())
        askForFile(tr("Save Project"), tr("Projects (*.halfwise)"), baseName() + qt(Project::kExtension), save);
    else
        save(m_state.project.file());
}

void Prompts::askToSavePlan()
{
    askForFile(tr("Save Plan"), tr("Plans (*.json)"), "plan.json",
               [this](const QString& path) { m_controllers.plans.save(path); });
}

void Prompts::askToSaveRecord(RecordController::Subject what)
{
    askForFile(tr("Save Record"), tr("Records (*.h5)"),
               what == RecordController::Subject::Run ? "run.h5" : "training.h5",
               [this, what](const QString& path) { m_controllers.records.save(what, path); });
}

void Prompts::askToSaveReport()
{
    askForFile(tr("Save Report"), tr("Web pages (*.html)"), baseName() + ".html",
               [this](const QString& path) { m_controllers.projects.saveReport(path); });
}

void Prompts::askToSavePlot(Plot& plot)
{
    askForFile(tr("Save Plot"), tr("Picture (*.png);;Vector drawing (*.pdf);;Its numbers (*.csv)"), baseName() + ".png",
               [this, &plot](const QString& path) {
                   m_controllers.messages.attempt([&] {
                       m_state.inputFiles().checkOutput("The plot", path.toStdString());
                       savePlot(plot, path);
                       m_controllers.messages.succeed(tr("Saved the plot as %1.").arg(fileNameOf(path)));
                   });
               });
}

void Prompts::askToExport(const std::optional<OptimizerSettings>& optimizer)
{
    if (const Model& model = m_state.model.model(); !model.hasWeightsHere()) {
        m_controllers.messages.note(
            tr("The weights are on %1, so the export is made there. Save the plan, copy it there, and "
               "run:\nhalfwise convert %2 --plan plan.json -o model.safetensors")
                .arg(qt(model.server->host), qt(model.shellArguments())),
            {tr("Save Plan…"), [this] { askToSavePlan(); }});
        return;
    }
    auto* dialog = new ExportDialog(m_state, m_scan, m_folder, &m_window);
    dialog->setAttribute(Qt::WA_DeleteOnClose);
    connect(dialog, &QDialog::accepted, this, [=, this] {
        ExportOptions options = dialog->options();
        options.optimizer = optimizer;
        m_folder = qt(options.path.parent_path().string());
        m_controllers.exports.exportTo(options);
    });
    dialog->open();
}

void Prompts::askForFile(const QString& title, const QString& filter, const QString& suggested,
                         const std::function<void(const QString&)>& use)
{
    auto* dialog = new QFileDialog(&m_window, title, m_folder, filter);
    dialog->setAttribute(Qt::WA_DeleteOnClose);
    if (suggested.isEmpty()) {
        dialog->setFileMode(filter.isEmpty() ? QFileDialog::Directory : QFileDialog::ExistingFile);
    } else {
        dialog->setAcceptMode(QFileDialog::AcceptSave);
        dialog->setDefaultSuffix(QFileInfo(suggested).suffix());
        dialog->selectFile(suggested);
        connect(dialog, &QFileDialog::filterSelected, dialog, [dialog](const QString& chosen) {
            dialog->setDefaultSuffix(QRegularExpression(R"(\*\.(\w+))").match(chosen).captured(1));
        });
    }
    connect(dialog, &QFileDialog::fileSelected, this, [this, use](const QString& path) {
        m_folder = QFileInfo(path).absolutePath();
        use(path);
    });
    dialog->open();
}

} // namespace halfwise
