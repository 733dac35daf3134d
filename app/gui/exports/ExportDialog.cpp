#include "app/gui/exports/ExportDialog.h"

#include "app/gui/state/CurrentVerdict.h"
#include "app/gui/widgets/PathField.h"
#include "app/gui/widgets/Style.h"
#include "app/gui/widgets/WeightDamage.h"
#include "core/base/Text.h"

#include <QDialogButtonBox>
#include <QFileDialog>
#include <QFontDatabase>
#include <QGridLayout>

namespace halfwise {
namespace {

constexpr Item kUnquantisedRest{Item::Kind::Module, ModuleTree::kRoot, Item::Part::Unquantised};

} // namespace

ExportDialog::ExportDialog(WindowState& state, WeightScan& scan, std::vector<ExportKind> kinds, const QString& stem,
                           QWidget* parent)
    : QDialog(parent), m_state(state), m_scan(scan), m_folder(QFileInfo(stem).path()), m_kinds(std::move(kinds))
{
    setWindowTitle(tr("Export"));
    m_format->setObjectName("exportFormat");
    m_format->setAccessibleName(tr("Format"));
    for (const ExportKind& each : m_kinds)
        m_format->addItem(each.label);
    m_path->setObjectName("exportPath");
    m_path->setAccessibleName(tr("Save as"));
    m_path->setText(stem + kind().suffix);
    m_path->setMinimumWidth(fontMetrics().averageCharWidth() * 70);
    auto* browse = new QPushButton(tr("&Browse…"));
    browse->setAutoDefault(false);
    auto* place = new QHBoxLayout;
    place->addWidget(m_path, 1);
    place->addWidget(browse);
    m_sizes->setObjectName("exportSizes");
    m_sizes->setWordWrap(true);
    m_runtimes->setObjectName("runtimes");
    m_runtimes->setWordWrap(true);
    m_plainSize->setObjectName("plainSize");
    m_plainSize->setWordWrap(true);
    auto* sizes = new QVBoxLayout;
    sizes->setSpacing(3);
    sizes->addWidget(m_sizes);
    sizes->addWidget(m_plainSize);
    sizes->addWidget(m_runtimes);
    auto* risks = new QVBoxLayout;
    risks->setSpacing(3);
    for (const auto& [risk, name] :
         {std::pair{m_runRisk, "runRisk"}, {m_weightRisk, "weightRisk"}, {m_fileRisk, "fileRisk"}}) {
        risk->setObjectName(name);
        risks->addWidget(risk);
    }
    m_verify->setObjectName("verifyFirst");
    m_verify->setText(tr("&Load the export in a fresh process, and compare it with the live model"));
    m_verify->setChecked(true);
    m_verification->setTextFormat(Qt::PlainText);
    m_verification->setWordWrap(true);
    auto* verification = new QVBoxLayout;
    verification->addWidget(m_verify);
    verification->addWidget(m_verification);
    m_code->setObjectName("loadingCode");
    m_code->setAccessibleName(tr("How to load it"));
    m_code->setReadOnly(true);
    m_code->setTabChangesFocus(true);
    m_code->setTextInteractionFlags(Qt::TextSelectableByMouse | Qt::TextSelectableByKeyboard);
    m_code->setFont(QFontDatabase::systemFont(QFontDatabase::FixedFont));
    m_code->setFixedHeight(m_code->fontMetrics().lineSpacing() * 7);

    auto* buttons = new QDialogButtonBox(QDialogButtonBox::Ok | QDialogButtonBox::Cancel);
    m_export = buttons->button(QDialogButtonBox::Ok);
    m_export->setObjectName("exportNow");
    QPushButton* copy = buttons->addButton(tr("&Copy the Code"), QDialogButtonBox::ResetRole);
    auto* form = new QGridLayout;
    form->setSpacing(10);
    form->setColumnStretch(1, 1);
    const auto addRow = [form](const QString& name, QLayout* content, Qt::Alignment side) {
        const int row = form->rowCount();
        form->addWidget(mutedLabel(name), row, 0, side);
        form->addLayout(content, row, 1);
    };
    const auto alone = [](QWidget* widget) {
        auto* holder = new QVBoxLayout;
        holder->addWidget(widget);
        return holder;
    };
    addRow(tr("Format"), alone(m_format), Qt::AlignVCenter);
    addRow(tr("Save as"), place, Qt::AlignVCenter);
    addRow(tr("Size"), sizes, Qt::AlignTop);
    addRow(tr("Risks"), risks, Qt::AlignTop);
    addRow(tr("Verification"), verification, Qt::AlignTop);
    addRow(tr("To load it"), alone(m_code), Qt::AlignTop);
    auto* layout = new QVBoxLayout(this);
    layout->addLayout(form);
    layout->addStretch();
    layout->addWidget(buttons);

    connect(buttons, &QDialogButtonBox::rejected, this, &QDialog::reject);
    connect(buttons, &QDialogButtonBox::accepted, this, &QDialog::accept);
    connect(copy, &QPushButton::clicked, this, [this] {
        m_code->selectAll();
        m_code->copy();
    });
    connect(browse, &QPushButton::clicked, this, &ExportDialog::browse);
    connect(m_format, &QComboBox::activated, this, &ExportDialog::followFormat);
    connect(m_path, &QLineEdit::textChanged, this, &ExportDialog::followName);
    connect(m_path, &QLineEdit::textChanged, this, [this] { m_acceptsAfterCheck = false; });
    connect(&m_files, &FileTasks::failed, this, [this](const QString& message) { showPreview({.refusal = message}); });
    connect(&scan, &WeightScan::changed, this, &ExportDialog::showWeightRisk);
    connect(&state.run, &RunState::changed, this, &ExportDialog::showRunRisk);
    connect(&state.run, &RunState::changed, this, &ExportDialog::followName); // the run may have found repairs
    connect(&state.plan, &PlanState::changed, this, [this] { // by the button that keeps destroyed tensors
        showSizes();
        showRunRisk();
        showWeightRisk();
        checkDestination();
    });
    connect(&state.model, &ModelState::opened, this, [this] { // the weights' model has been attached
        m_scan.start();
        showSizes();
        showRunRisk();
        checkDestination();
    });
    scan.resume();
    showSizes();
    showRunRisk();
    showWeightRisk();
    checkDestination();
    m_path->setFocus();
    const QString name = fileNameOf(stem);
    m_path->setSelection(static_cast<int>(m_path->text().lastIndexOf(name)), static_cast<int>(name.size()));
}

/// Qt does not make a window higher for text that wraps.
bool ExportDialog::event(QEvent* event)
{
    const bool isHandled = QDialog::event(event);
    if (event->type() == QEvent::LayoutRequest || event->type() == QEvent::Show)
        resize(width(), layout()->totalHeightForWidth(width()));
    return isHandled;
}

QString ExportDialog::path() const
{
    const QString typed = QDir::cleanPath(QDir(m_folder).filePath(qt(typedPath(m_path->text()))));
    return knownSuffixOf(typed).isEmpty() ? typed + kind().suffix : typed;
}

ExportOptions ExportDialog::options() const
{
    return {.path = path().toStdString(),
            .verify = m_verify->isChecked(),
            .skipsLoading = !m_verify->isChecked(),
            .maxShardBytes = kind().maxShardBytes,
            .wholePipeline = kind().wholePipeline};
}

void ExportDialog::followFormat()
{
    m_path->setText(m_path->text().chopped(knownSuffixOf(m_path->text()).size()) + kind().suffix);
    checkDestination();
}

/// The name's extension picks the format, as it does on the command line.
void ExportDialog::followName()
{
    try {
        exportFormatOf(m_path->text().trimmed().toStdString()); // throws for an extension that Halfwise cannot write
        const ExportFormat named = exportFormatOf(path().toStdString());
        const FileFormat* file = formatWithExtension(knownSuffixOf(path()).toStdString());
        const auto fits = [&](const ExportKind& other) { return other.format == named && other.fileFormat() == file; };
        if (const auto found = std::ranges::find_if(m_kinds, fits); !fits(kind()) && found != m_kinds.end())
            m_format->setCurrentIndex(static_cast<int>(found - m_kinds.begin()));
        if (!fits(kind()) && isProgram(named) && m_state.plan.resolution().formats.empty())
            throw badInput("That format holds a forward pass, and these weights have none. Attach their model first.");
        checkDestination();
    } catch (const Error& error) {
        m_files.runInstead([] { return FileTasks::Completion(); }); // a check under way is about an earlier name
        showPreview({.refusal = qt(error.what())});
    }
}

void ExportDialog::browse()
{
    auto* dialog = new QFileDialog(this, tr("Export As"), QFileInfo(path()).path());
    dialog->setAttribute(Qt::WA_DeleteOnClose);
    dialog->setAcceptMode(QFileDialog::AcceptSave);
    dialog->setOption(QFileDialog::DontConfirmOverwrite); // this dialog says so
    dialog->setLabelText(QFileDialog::Accept, tr("Choose"));
    dialog->selectFile(QFileInfo(path()).fileName());
    connect(dialog, &QFileDialog::fileSelected, m_path, &QLineEdit::setText);
    dialog->open();
}

void ExportDialog::accept()
{
    m_acceptsAfterCheck = m_isChecking;
    if (!m_isChecking)
        QDialog::accept();
}

void ExportDialog::checkDestination()
{
    ExportPreview::Request request{m_state.run.jobInput(), m_state.plan.resolution(), kind(), path(),
                                   kind().format == m_kinds[0].format &&
                                       kind().fileFormat() == m_kinds[0].fileFormat()};
    try {
        if (!request.resolution.formats.empty())
            request.inBf16 = m_state.plan.prepareMove({kUnquantisedRest}, DType::Bf16);
    } catch (const Error&) { // a bare checkpoint keeps its formats only with the rules that they were saved with
    }
    m_isChecking = true;
    m_export->setEnabled(namesFile());
    m_files.runInstead([this, request = std::move(request)] {
        return [this, preview = ExportPreview::of(request)] { showPreview(preview); };
    });
}

bool ExportDialog::namesFile() const
{
    return !m_path->text().trimmed().isEmpty() && !m_path->text().endsWith('/');
}

void ExportDialog::showPreview(const ExportPreview& preview)
{
    m_isChecking = false;
    if (!preview.refusal.isEmpty())
        m_fileRisk->display(preview.refusal, severityColor(Severity::Error),
                            preview.isMendable ? tr("Move the Rest to bf16") : QString(),
                            [this] { m_state.plan.move({kUnquantisedRest}, DType::Bf16); });
    else if (!preview.risks.isEmpty())
        m_fileRisk->display(preview.risks.join('\n'), severityColor(Severity::Warning));
    else
        m_fileRisk->hide();
    m_export->setText(preview.replaces ? tr("&Replace") : tr("&Export"));
    m_export->setEnabled(preview.refusal.isEmpty() && namesFile());
    m_code->setPlainText(preview.loadingCode);
    m_plainSize->setText(preview.plainSize);
    m_plainSize->setVisible(!preview.plainSize.isEmpty());
    m_runtimes->setText(preview.runtimeNotes.join('\n'));
    m_runtimes->setVisible(!preview.runtimeNotes.isEmpty());
    if (std::exchange(m_acceptsAfterCheck, false) && isVisible() && m_export->isEnabled() && !preview.replaces)
        accept();
}

void ExportDialog::showSizes()
{
    const Totals& totals = m_state.plan.totals(ModuleTree::kRoot);
    const std::uint64_t stored = m_state.model.storedBytes();
    const double share =
        static_cast<double>(totals.allBytes()) / static_cast<double>(std::max<std::uint64_t>(stored, 1));
    m_sizes->setText(tr("<b>%1</b> of weights, %2% of the %3 stored<br>%4")
                         .arg(qt(formatBytes(totals.allBytes())), qt(formatNumber(100 * share)),
                              qt(formatBytes(stored)), sharesAsHtml(totals.shares()).join(" &nbsp; ")));
}

void ExportDialog::showRunRisk()
{
    if (const std::optional<PlanVerdict> verdict = verdictOnPlan(m_state))
        m_runRisk->display(qt(verdict->heading + ". " + verdict->text), verdictColor(severityOf(verdict->safety)));
    else
        m_runRisk->display(m_state.model.canRun() ? tr("This plan has not run, so its activations may overflow.")
                                                  : tr("Weights alone cannot run, so their activations are unchecked."),
                           severityColor(m_state.model.canRun() ? Severity::Warning : Severity::Note));

    const Verification known = m_state.run.verification();
    const bool canVerify = m_state.model.model().source.has_value();
    m_verify->setVisible(canVerify);
    m_verification->setVisible(!canVerify || known.equal == false);
    m_verification->setText(
        canVerify ? qt(known.sentence())
                  : tr("It will be unverified: that needs a model that was opened by its name or its code."));
}

void ExportDialog::showWeightRisk()
{
    const WeightRisks risks = m_scan.risks();
    const std::uint64_t flushed = risks.flushed.values;
    const std::vector<Finding>* damage = m_scan.damage();
    if (!m_scan.failure().isEmpty())
        m_weightRisk->display(m_scan.failure(), severityColor(Severity::Error));
    else if (risks.overflows.values > 0)
        m_weightRisk->display(tr("%1 would become infinite. You will be asked before that is written.")
                                  .arg(risks.overflows.describe(m_state.model)),
                              severityColor(Severity::Error));
    else if (damage && !damage->empty())
        showWeightDamage(*m_weightRisk, *damage, m_state.plan);
    else if (!m_scan.isFinished() || !damage)
        m_weightRisk->display(tr("The weights are being checked."), severityColor(Severity::Note));
    else if (!m_state.plan.resolution().formats.empty()) // what the formats flush is on the Formats page
        m_weightRisk->display(tr("No weight overflows its dtype."), successColor());
    else
        m_weightRisk->display(
            tr("No weight overflows, and %1 flushed to zero.")
                .arg(flushed > 0 ? qt(formatCount(flushed, "value is", "values are")) : tr("none is")),
            successColor());
}

} // namespace halfwise
