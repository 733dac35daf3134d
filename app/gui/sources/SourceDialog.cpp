#include "app/gui/sources/SourceDialog.h"
#include "core/checkpoint/Formats.h"

#include <QDialogButtonBox>
#include <QFileInfo>
#include <QFormLayout>
#include <QPushButton>

namespace halfwise {
namespace {

constexpr PathField::Kind kAny = PathField::Kind::FileOrFolder;

} // namespace

SourceDialog::SourceDialog(QWidget* parent)
    : QDialog(parent),
      m_source(new PathField("source", kAny, tr("Models (*.py *.pt2 config.json)"), "google/flan-t5-small")),
      m_weights(new PathField("weights", kAny, tr("Checkpoints (%1)").arg(qt(filePatterns())), tr("The model's own"))),
      m_samples(new PathField("samples", kAny, sampleFileFilter(), tr("Built-in samples")))
{
    QLineEdit* source = &m_source->line();
    source->setMinimumWidth(fontMetrics().averageCharWidth() * 60);
    connect(m_source, &PathField::chosen, source, [source] {
        if (!source->text().endsWith(".py"))
            return;
        const QString function = "build";
        source->setText(source->text() + ':' + function);
        source->setFocus();
        source->setSelection(static_cast<int>(source->text().size() - function.size()),
                             static_cast<int>(function.size()));
    });
    m_revision->setObjectName("revision");
    m_revision->setPlaceholderText(QStringLiteral("main"));
    m_adapter->setObjectName("adapter");
    m_adapter->addItem(tr("Keep it beside the weights"), "");
    m_adapter->addItem(tr("Merge it into the weights"), "merge");
    m_adapter->addItem(tr("Drop it"), "drop");
    m_trust->setText(tr("&Run the Python code in the model's repository"));
    m_trust->setToolTip(tr("Some Hugging Face models bring their own code. Read it before you allow this."));
    // Trust is given to one revision of one model.
    for (const QLineEdit* field : {source, m_revision})
        connect(field, &QLineEdit::textChanged, m_trust, [this] { m_trust->setChecked(false); });

    auto* buttons = new QDialogButtonBox(QDialogButtonBox::Open | QDialogButtonBox::Cancel);
    QPushButton* open = buttons->button(QDialogButtonBox::Open);
    open->setEnabled(false);
    connect(source, &QLineEdit::textChanged, open,
            [open](const QString& text) { open->setEnabled(!text.trimmed().isEmpty()); });
    connect(buttons, &QDialogButtonBox::accepted, this, &QDialog::accept);
    connect(buttons, &QDialogButtonBox::rejected, this, &QDialog::reject);

    auto* form = new QFormLayout(this);
    m_serverNote->setText(tr("The engine runs on a server, so type the paths as they are there."));
    m_serverNote->setContentsMargins(0, 0, 0, 6);
    form->addRow(m_serverNote);
    const auto addRow = [&](const QString& name, QWidget* field, const QString& help) {
        form->addRow(name, field);
        auto* hint = new QLabel(help);
        hint->setForegroundRole(QPalette::PlaceholderText);
        hint->setContentsMargins(0, 0, 0, 6);
        form->addRow(QString(), hint);
    };
    addRow(tr("&Model"), m_source, tr("A Hugging Face id or folder, timm:NAME, file.py:function, or a .pt2 graph"));
    addRow(tr("Re&vision"), m_revision, tr("Only for a hub model: a branch, a tag or a commit"));
    addRow(tr("&Component"), m_component, tr("Only for a diffusers pipeline: such as vae or unet"));
    addRow(tr("&Adapter"), m_adapter, tr("Only for a PEFT adapter, by itself or beside its base model"));
    addRow(tr("&Weights"), m_weights, tr("A checkpoint of this model, also from a training run"));
    addRow(tr("&Samples"), m_samples,
           tr("Text, a table, a folder of pictures or sound, a hub data set, or a file of arrays"));
    addRow(tr("&Python"), m_python, tr("The environment that has the model's packages"));
    form->addRow(QString(), m_trust);
    form->addRow(buttons);
    nameFields(*this);
}

void SourceDialog::askFor(const QString& weights, const std::string& python, bool opensOnServer)
{
    m_serverNote->setVisible(opensOnServer);
    setWindowTitle(weights.isEmpty() ? tr("Open by Name") : tr("Attach a Model by Name"));
    if (std::exchange(m_attaching, !weights.isEmpty()) || m_attaching)
        m_weights->line().setText(weights);
    m_python->setInterpreter(python);
    m_source->setFocus();
    open();
}

CaptureRequest SourceDialog::request() const
{
    CaptureRequest request{m_source->path()};
    request.setSamplePath(m_samples->path());
    request.weights = m_weights->path();
    request.trustRemoteCode = m_trust->isChecked();
    request.revision = m_revision->text().trimmed().toStdString();
    request.component = m_component->text().trimmed().toStdString();
    request.adapter = m_adapter->currentData().toString().toStdString();
    request.python = m_python->interpreter();
    return request;
}

} // namespace halfwise
