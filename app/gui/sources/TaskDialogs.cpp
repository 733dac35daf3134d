#include "app/gui/sources/TaskDialogs.h"

#include "app/gui/widgets/Style.h"
#include "core/base/ByteSize.h"

#include <QDialogButtonBox>
#include <QLabel>
#include <QProcess>

namespace halfwise {
namespace {

PathField* checkpointField(const char* name, const QString& placeholder)
{
    return new PathField(name, PathField::Kind::FileOrFolder,
                         TaskDialog::tr("Checkpoints (%1)").arg(qt(filePatterns())), placeholder);
}

std::uint64_t typedBytes(const QString& text)
{
    return parseByteSize(text.toStdString()).value_or(0);
}

} // namespace

TaskDialog::TaskDialog(const QString& title, const QString& explanation, const QString& action, QWidget* parent)
    : QDialog(parent)
{
    setWindowTitle(title);
    QLabel* words = mutedLabel(explanation);
    words->setWordWrap(true);
    words->setMinimumWidth(fontMetrics().averageCharWidth() * 90);
    auto* buttons = new QDialogButtonBox(QDialogButtonBox::Cancel);
    m_start = buttons->addButton(action, QDialogButtonBox::AcceptRole);
    m_start->setObjectName("startTask");
    buttons->button(QDialogButtonBox::Cancel)->setAutoDefault(false);
    connect(buttons, &QDialogButtonBox::accepted, this, &QDialog::accept);
    connect(buttons, &QDialogButtonBox::rejected, this, &QDialog::reject);

    auto* layout = new QVBoxLayout(this);
    layout->setSpacing(fontMetrics().height() * 3 / 4);
    m_form->setSpacing(6);
    layout->addWidget(words);
    layout->addLayout(m_form);
    layout->addStretch();
    layout->addWidget(buttons);
}

void TaskDialog::addRow(const QString& name, QWidget* field)
{
    m_form->addRow(name, field);
    nameFields(*this);
    if (m_form->rowCount() == 1)
        field->setFocus();
}

void TaskDialog::require(QLineEdit& field, std::function<bool(const QString&)> isValid)
{
    m_requirements.emplace_back([&field, isValid = std::move(isValid)] {
        return isValid ? isValid(field.text()) : !field.text().trimmed().isEmpty();
    });
    connect(&field, &QLineEdit::textChanged, this, &TaskDialog::refresh);
    refresh();
}

void TaskDialog::refresh()
{
    m_start->setEnabled(std::ranges::all_of(m_requirements, [](const auto& isMet) { return isMet(); }));
    m_start->setDefault(true);
}

WatchDialog::WatchDialog(QWidget* parent)
    : TaskDialog(
          tr("Watch a Script"),
          tr("Halfwise runs your script unchanged, on this computer and in its own folder, and names the operator "
             "that makes the first harmful inf or NaN. It writes a record, a log and a snapshot beside the script."),
          tr("&Watch"), parent),
      m_script(new PathField("script", PathField::Kind::File, tr("Python (*.py)"), "train.py"))
{
    m_arguments->setObjectName("scriptArguments");
    m_arguments->setPlaceholderText(tr("None"));
    m_arguments->setToolTip(tr("Put double quotes around an argument that has spaces."));
    m_stops->setObjectName("stopOnFault");
    m_stops->setText(tr("S&top the script at its first fault"));
    m_stops->setChecked(true);
    addRow(tr("&Script"), m_script);
    addRow(tr("&Arguments"), m_arguments);
    addRow(tr("&Python"), m_python);
    addRow({}, m_stops);
    require(m_script->line());
    connect(m_script, &PathField::chosen, this, [this] { m_python->lookNear(QFileInfo(script().file).path()); });
}

WatchedScript WatchDialog::script() const
{
    return {QFileInfo(qt(m_script->path())).absoluteFilePath(), QProcess::splitCommand(m_arguments->text()),
            m_python->interpreter(), m_stops->isChecked()};
}

FitDialog::FitDialog(QWidget* parent)
    : TaskDialog(tr("Fit a Model into a Size"),
                 tr("Halfwise searches for the most accurate plan within the size. If 16 bits are too many, it picks a "
                    "low-bit format for each linear layer."),
                 tr("&Find a Plan"), parent),
      m_model(checkpointField("modelToFit", tr("A Hugging Face id or folder, timm:NAME or file.py:function"))),
      m_samples(
          new PathField("samplesToFit", PathField::Kind::FileOrFolder, sampleFileFilter(), tr("Built-in samples")))
{
    m_size->setObjectName("sizeToFit");
    m_size->setPlaceholderText(tr("Such as 500 MB"));
    m_rounding->setObjectName("roundingToFit");
    m_rounding->addItem(tr("To nearest: the quickest"), static_cast<int>(Rounding::Nearest));
    m_rounding->addItem(tr("GPTQ on the samples: slower, with less harm at the same size"),
                        static_cast<int>(Rounding::Gptq));
    m_rounding->setToolTip(tr("How weights get their codes, if the size needs low-bit formats."));
    addRow(tr("&Model"), m_model);
    addRow(tr("Si&ze"), m_size);
    addRow(tr("&Samples"), m_samples);
    addRow(tr("&Rounding"), m_rounding);
    require(m_model->line());
    require(*m_size, [](const QString& text) { return typedBytes(text) > 0; });
}

CaptureRequest FitDialog::request() const
{
    CaptureRequest request{m_model->path()};
    request.setSamplePath(m_samples->path());
    return request;
}

std::uint64_t FitDialog::maxBytes() const
{
    return typedBytes(m_size->text());
}

DiffDialog::DiffDialog(QWidget* parent)
    : TaskDialog(
          tr("Compare Two Checkpoints"),
          tr("Halfwise pairs their tensors by name, and measures how far the second's values are from the first's. "
             "Each may be a file or a folder of any format. You can also drop both on the window."),
          tr("&Compare"), parent),
      m_first(checkpointField("firstCheckpoint", tr("The original"))),
      m_second(checkpointField("secondCheckpoint", tr("An export or a fine-tune of it")))
{
    addRow(tr("&First"), m_first);
    addRow(tr("&Second"), m_second);
    require(m_first->line());
    require(m_second->line());
    connect(m_first, &PathField::chosen, this, [this] { m_second->setFolder(QFileInfo(qt(first())).path()); });
}

} // namespace halfwise
