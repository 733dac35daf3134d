#include "app/gui/Prompts.h"

#include "app/client/RemoteModel.h"
#include "app/client/ShellWords.h"
#include "app/gui/Style.h"
#include "app/gui/exports/ExportDialog.h"
#include "app/gui/plots/PlotFiles.h"

#include <QFileDialog>
#include <QMessageBox>
#include <QRegularExpression>

namespace halfwise {

Prompts::Prompts(QWidget& window, Document& document, Workflow& workflow, WeightScan& scan)
    : m_window(window), m_document(document), m_workflow(workflow), m_scan(scan)
{
    connect(&workflow, &Workflow::consentWanted, this,
            [this](const std::function<void()>& proceed) { afterConsent(proceed); });
}

QString Prompts::unsavedWork(bool withPlans) const
{
    const std::vector<Trial>& trials = m_document.trials().all();
    QStringList sentences;
    if (withPlans && !m_document.shelf().isSaved())
        sentences += tr("The named plans have changes that are not saved.");
    else if (withPlans && m_document.hasUnsavedPlans() && !m_document.projectFile().isEmpty())
        sentences += tr("The project has changes that are not saved.");
    else if (withPlans && m_document.hasUnsavedPlans())
        sentences += tr("The plan has changes that are neither saved nor exported.");
    if (std::any_of(trials.begin(), trials.end(), std::mem_fn(&Trial::isWorthKeeping)))
        sentences += tr("There are training steps whose record is not saved.");
    return sentences.join('\n');
}

void Prompts::afterConsent(const std::function<void()>& proceed, bool losesPlans)
{
    if (unsavedWork(losesPlans).isEmpty()) {
        proceed();
        return;
    }
    auto* question = new QMessageBox(QMessageBox::Question, tr("Unsaved Work"), unsavedWork(losesPlans),
                                     QMessageBox::Discard | QMessageBox::Cancel, &m_window);
    question->setAttribute(Qt::WA_DeleteOnClose);
    question->setDefaultButton(QMessageBox::Cancel);
    question->button(QMessageBox::Discard)->setText(tr("&Discard Them"));
    connect(question->button(QMessageBox::Discard), &QAbstractButton::clicked, this, proceed, Qt::QueuedConnection);
    if (losesPlans && m_document.hasUnsavedPlans() && !m_document.isRecord()) {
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
    if (path.endsWith(".py")) // which may be for the open weights
        m_sources.askForCode(path.toStdString());
    else if (!isPlan())
        afterConsent([this, path] { m_workflow.open({path.toStdString()}); });
    else if (m_document.tree())
        m_workflow.loadPlan(path);
    else
        emit m_workflow.failed(tr("%1 is a plan. Open its model first.").arg(path));
}

void Prompts::openExample(const Example& example)
{
    afterConsent([this, example] { m_workflow.openExample(example); });
}

void Prompts::openRecent(const Project& project, const QString& file)
{
    afterConsent([=, this] {
        file.isEmpty() ? m_workflow.openProject(project, Workflow::Origin::History) : m_workflow.openProject(file);
    });
}

void Prompts::askToOpenFile()
{
    askForFile(tr("Open"),
               tr("Checkpoints, models, projects and records (*.safetensors *.pt *.pth *.bin *.ckpt *.tar *.pt2 *.h5 "
                  "*.hdf5 *.keras *.npz *.distcp *.py *.halfwise *.index.json *.index.*.json config.json "
                  "model_index.json);;All files (*)"),
               {}, [this](const QString& path) { openPath(path); });
}

void Prompts::askToOpenFolder()
{
    askForFile(tr("Open Folder"), {}, {}, [this](const QString& path) { openPath(path); });
}

void Prompts::askToLoadPlan()
{
    askForFile(tr("Load Plan"), tr("Plans and projects (*.json *.halfwise)"), {},
               [this](const QString& path) { m_workflow.loadPlan(path); });
}

void Prompts::askToAddRecord()
{
    askForFile(tr("Add the Curves of a Record"), tr("Records (*.h5 *.hdf5);;All files (*)"), {},
               [this](const QString& path) { m_workflow.addRecords({path}); });
}

QString Prompts::baseName() const
{
    return suggestedExportName(m_document).section('-', 0, -2);
}

void Prompts::saveProject(bool asNew, const std::function<void()>& then)
{
    const auto save = [=, this](const QString& path) {
        if (m_workflow.saveProject(path) && then)
            then();
    };
    if (asNew || m_document.projectFile().isEmpty())
        askForFile(tr("Save Project"), tr("Projects (*.halfwise)"), baseName() + qt(Project::kExtension), save);
    else
        save(m_document.projectFile());
}

void Prompts::askToSavePlan()
{
    askForFile(tr("Save Plan"), tr("Plans (*.json)"), "plan.json",
               [this](const QString& path) { m_workflow.savePlan(path); });
}

void Prompts::askToSaveRecord(Workflow::Recorded what)
{
    askForFile(tr("Save Record"), tr("Records (*.h5)"), what == Workflow::Recorded::Run ? "run.h5" : "training.h5",
               [this, what](const QString& path) { m_workflow.saveRecord(what, path); });
}

void Prompts::askToSaveReport()
{
    askForFile(tr("Save Report"), tr("Web pages (*.html)"), baseName() + ".html",
               [this](const QString& path) { m_workflow.saveReport(path); });
}

void Prompts::askToSavePlot(Plot& plot)
{
    askForFile(tr("Save Plot"), tr("Picture (*.png);;Vector drawing (*.pdf);;Its numbers (*.csv)"), baseName() + ".png",
               [this, &plot](const QString& path) {
                   try {
                       m_workflow.inputFiles().checkOutput("The plot", path.toStdString());
                       savePlot(plot, path);
                       emit m_workflow.succeeded(tr("Saved the plot as %1.").arg(QFileInfo(path).fileName()));
                   } catch (const Error& error) {
                       emit m_workflow.failed(qt(error.what()));
                   }
               });
}

void Prompts::askToExport(const std::optional<SnippetOptimizer>& optimizer)
{
    if (const Model& model = m_document.model(); !model.hasWeightsHere()) {
        emit m_workflow.offered(
            tr("The weights are on %1, so the export is made there. Save the plan, copy it there, and "
               "run:\nhalfwise convert %2 --plan plan.json -o model.safetensors")
                .arg(qt(model.server->host), qt(shellArguments(model))),
            Severity::Note, tr("Save Plan…"), [this] { askToSavePlan(); });
        return;
    }
    auto* dialog = new ExportDialog(m_document, m_scan, m_folder, &m_window);
    dialog->setAttribute(Qt::WA_DeleteOnClose);
    connect(dialog, &QDialog::accepted, this, [=, this] {
        Workflow::ExportRequest request = dialog->request();
        request.optimizer = optimizer;
        m_folder = QFileInfo(request.path).absolutePath();
        m_workflow.exportTo(request);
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
