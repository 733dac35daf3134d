#include "app/gui/RunSettings.h"

#include "app/gui/Style.h"

#include <QBoxLayout>

namespace halfwise {

RunSettings::RunSettings(Document& document, QWidget* parent) : QWidget(parent)
{
    m_autocast->setObjectName("autocast");
    m_autocast->addItems({"none", "fp16", "bf16"});
    m_autocast->setToolTip(tr("Runs the model under torch.autocast. This is part of the plan, and of its exports."));
    m_autocast->setEnabled(false);
    connect(m_autocast, &QComboBox::textActivated, this, [&document](const QString& text) {
        Plan plan = document.plan();
        plan.autocast = parseAutocast(text.toStdString());
        if (plan != document.plan())
            document.replacePlan(plan, tr("set autocast to %1").arg(text));
    });
    for (const auto change : {&Document::opened, &Document::planChanged}) {
        connect(&document, change, this, [this, &document] {
            const std::optional<DType> dtype = document.plan().autocast;
            m_autocast->setEnabled(true);
            m_autocast->setCurrentText(dtype ? qt(dtypeName(*dtype)) : "none");
        });
    }
    m_device->setObjectName("device");
    m_device->addItems({"auto", "cpu", "cuda"});
    m_device->setToolTip(tr("auto takes the GPU when there is one."));
    m_reference->setObjectName("reference");
    m_reference->addItems({"fp32", "fp64", "none"});
    m_reference->setToolTip(tr("Errors are measured against a run with every module in this dtype."));
    m_exact->setText(tr("Exact"));
    m_exact->setToolTip(
        tr("<p>Use PyTorch's own half-precision CPU kernels, which can be far slower. Otherwise the CPU stands "
           "in for a GPU: it computes matrix products and convolutions in fp32 and rounds once.</p>"));

    auto* layout = new QHBoxLayout(this);
    layout->setContentsMargins(8, 0, 8, 0);
    for (const auto& [name, box] :
         {std::pair{tr("Autocast"), m_autocast}, {tr("Device"), m_device}, {tr("Reference"), m_reference}})
        addLabelled(*layout, name, box);
    layout->addWidget(m_exact);
    const auto apply = [this, &document] {
        document.setRunOptions({m_device->currentText().toStdString(), m_exact->isChecked(),
                                dtypeFromName(m_reference->currentText().toStdString())});
    };
    for (const QComboBox* box : {m_device, m_reference})
        connect(box, &QComboBox::currentIndexChanged, this, apply);
    connect(m_exact, &QCheckBox::toggled, this, apply);
    connect(&document, &Document::opened, this, [this, &document] { // a project brings its own
        const RunOptions& options = document.runOptions();
        const QSignalBlocker device(m_device), reference(m_reference), exact(m_exact);
        for (const auto& [box, text] :
             {std::pair{m_device, qt(options.device)},
              {m_reference, options.reference ? qt(dtypeName(*options.reference)) : "none"}}) {
            if (box->findText(text) < 0)
                box->addItem(text);
            box->setCurrentText(text);
        }
        m_exact->setChecked(options.exact);
    });
}

} // namespace halfwise
