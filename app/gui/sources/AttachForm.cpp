#include "app/gui/sources/AttachForm.h"

#include "app/gui/widgets/Style.h"

#include <QFileInfo>
#include <QFontDatabase>
#include <QFormLayout>
#include <QLabel>
#include <QMenu>

namespace halfwise {
namespace {

using Kind = PathField::Kind;

QString arrayFiles()
{
    return AttachForm::tr("Arrays (*.npz *.npy *.pt *.safetensors *.h5 *.hdf5)");
}

/// Returns a row with the widget `main`, and then the widget `other` labelled `name`.
QWidget* pair(QWidget* main, const QString& name, QWidget* other)
{
    auto* row = new QWidget;
    row->setFocusProxy(main);
    auto* layout = new QHBoxLayout(row);
    layout->setContentsMargins({});
    layout->addWidget(main, 1);
    if (!name.isEmpty()) {
        auto* label = new QLabel(name);
        label->setBuddy(other);
        layout->addSpacing(8);
        layout->addWidget(label);
    }
    layout->addWidget(other);
    return row;
}

void suggest(QLineEdit& field, const std::string& text)
{
    if (!field.isModified() || field.text().isEmpty()) {
        field.setText(qt(text));
        field.setCursorPosition(0);
    }
}

} // namespace

AttachForm::AttachForm()
    : m_code(new PathField("code", Kind::File, tr("Python (*.py)"), tr("The .py file that defines the model"))),
      m_weights(new PathField("checkpoint", Kind::File,
                              tr("Checkpoints (%1 *.tar)").arg(qt(filePatterns(&FileFormat::isStateDict))),
                              tr("None: the weights as the class makes them"))),
      m_inputs(new PathField("inputs", Kind::File, arrayFiles(), tr("None: random, in the shapes below"))),
      m_targets(new PathField("targets", Kind::File, arrayFiles(), tr("Those among the inputs, or else random"))),
      m_output(new PathField("output", Kind::NewFile, tr("Python (*.py)")))
{
    const int letter = fontMetrics().averageCharWidth();
    for (const auto& [box, name] :
         {std::pair{m_set, "set"}, {m_maker, "class"}, {m_method, "method"}, {m_loss, "loss"}}) {
        box->setObjectName(name);
        box->setSizeAdjustPolicy(QComboBox::AdjustToMinimumContentsLengthWithIcon);
        box->setMinimumWidth(letter * 24);
    }
    for (QComboBox* box : {m_maker, m_method}) {
        box->setEditable(true);
        box->setInsertPolicy(QComboBox::NoInsert);
    }
    m_method->addItem("forward");
    m_maker->setToolTip(tr("A class, or a function that returns the model"));
    m_set->setToolTip(tr("A training checkpoint may hold several, such as the model's and their moving average."));
    m_loss->addItem(tr("Suit the targets"), "auto");
    m_loss->addItem(tr("The model's own, if any"), "none");
    for (const char* loss : kStandardLosses)
        m_loss->addItem(loss, loss);
    for (const auto& [field, name] : {std::pair{m_arguments, "arguments"}, {m_shapes, "shapes"}}) {
        field->setObjectName(name);
        field->setFont(QFontDatabase::systemFont(QFontDatabase::FixedFont));
    }
    m_arguments->setToolTip(tr("<p>As in Python: width=64, cfg=cfg. A name is an entry of the checkpoint, or something "
                               "that the file defines. Put a value in the place of each \"...\".</p>"));
    m_shapes->setPlaceholderText("x=[8, 3, 32, 32], ids=int64[8, 16]<1000, causal=True");
    m_shapes->setToolTip(tr("A suggestion is a guess from the first layer. For example: %1")
                             .arg(m_shapes->placeholderText().toHtmlEscaped())
                             .prepend("<p>"));
    m_entries->setText(tr("Entries"));
    m_entries->setToolTip(tr("Inserts an entry of the checkpoint"));
    m_entries->setAutoDefault(false);
    m_entries->setMenu(new QMenu(m_entries));
    m_batchSize->setRange(1, 99999);
    m_batchSize->setValue(Attachment().batchSize);

    auto* form = new QFormLayout(this);
    form->setContentsMargins({});
    const auto addHeading = [form](const QString& text) {
        auto* label = new QLabel("<b>" + text + "</b>");
        label->setContentsMargins(0, form->rowCount() > 0 ? 8 : 0, 0, 0);
        form->addRow(label);
    };
    addHeading(tr("Model"));
    form->addRow(tr("&Code"), m_code);
    form->addRow(tr("&Python"), m_python);
    form->addRow(tr("Chec&kpoint"), pair(m_weights, tr("&Weights"), m_set));
    form->addRow(tr("C&lass"), pair(m_maker, tr("&Method"), m_method));
    form->addRow(tr("A&rguments"), pair(m_arguments, {}, m_entries));
    addHeading(tr("Data"));
    form->addRow(tr("&Inputs"), pair(m_inputs, tr("&Batch size"), m_batchSize));
    form->addRow(tr("&Shapes"), m_shapes);
    form->addRow(tr("&Targets"), pair(m_targets, tr("L&oss"), m_loss));
    addHeading(tr("Source"));
    form->addRow(tr("Write to"), m_output);
    nameFields(*this);
    setMinimumWidth(letter * 105);

    connect(m_code, &PathField::chosen, this, &AttachForm::followFiles);
    connect(m_weights, &PathField::chosen, this, [this] { listSets(), followFiles(); });
    connect(m_python, &PythonPicker::chosen, this, &AttachForm::filesChanged);
    connect(m_set, &QComboBox::activated, this, &AttachForm::filesChanged);
    connect(m_maker, &QComboBox::currentTextChanged, this, &AttachForm::suggestForMaker);
    connect(m_method, &QComboBox::currentTextChanged, this, &AttachForm::suggestForMethod);
    connect(&m_inputs->line(), &QLineEdit::textChanged, this, &AttachForm::refresh);
    connect(m_loss, &QComboBox::currentIndexChanged, this, &AttachForm::refresh);
    showSets({});
    refresh();
}

void AttachForm::start(const std::string& code, const std::string& weights, const std::string& python)
{
    m_python->setInterpreter(python);
    if (!code.empty())
        m_code->setPath(code);
    if (!weights.empty() && weights != m_weights->path()) {
        m_weights->setPath(weights);
        listSets();
    }
    m_code->setFocus();
    followFiles();
}

void AttachForm::followFiles()
{
    const std::string known = m_code->path().empty() ? m_weights->path() : m_code->path();
    const QString folder = known.empty() ? QString() : QFileInfo(qt(known)).absolutePath();
    for (PathField* field : {m_code, m_weights, m_inputs, m_targets, m_output})
        field->setFolder(folder);
    m_python->lookNear(folder);
    if (!m_code->path().empty() && (m_output->path().empty() || m_output->path() == m_usualOutput))
        m_output->setPath(m_usualOutput = attachment().usualOutput());
    emit filesChanged();
}

void AttachForm::listSets()
{
    showSets({});
    m_files.runInstead([this, path = m_weights->path()]() -> FileTasks::Completion {
        if (path.empty())
            return {};
        return [this, sets = openCheckpoint(path)->sets] { // reading the outline reports a failure to open it
            showSets(sets);
            if (!sets.empty())
                emit filesChanged();
        };
    });
}

void AttachForm::showSets(const std::vector<WeightSet>& sets)
{
    m_set->clear();
    for (const WeightSet& set : sets) {
        if (set.kind != WeightSet::Kind::Optimizer)
            m_set->insertItem(set.kind == WeightSet::Kind::Model ? 0 : m_set->count(), qt(set.path), qt(set.path));
    }
    if (m_set->count() == 0)
        m_set->addItem(tr("The only set"));
    m_set->setCurrentIndex(0);
    m_set->setEnabled(m_set->count() > 1);
}

void AttachForm::setOutline(Outline outline)
{
    m_outline = std::move(outline);
    const QString earlier = m_maker->currentText();
    const bool wasTyped = m_maker->lineEdit()->isModified();
    m_maker->clear();
    for (const Outline::Maker& maker : m_outline.makers)
        m_maker->addItem(qt(maker.name));
    if (wasTyped || m_maker->findText(earlier) >= 0)
        m_maker->setCurrentText(earlier);

    m_entries->menu()->clear();
    for (const std::string& entry : m_outline.entries) {
        m_entries->menu()->addAction(qt(entry).replace('&', "&&"), this, [this, entry] {
            if (const qsizetype blank = m_arguments->text().indexOf("...");
                blank >= 0 && !m_arguments->hasSelectedText())
                m_arguments->setSelection(static_cast<int>(blank), 3);
            m_arguments->insert(qt(entry));
        });
    }
    suggestForMaker();
}

const Outline::Maker* AttachForm::maker() const
{
    const auto found = std::find_if(m_outline.makers.begin(), m_outline.makers.end(), [&](const Outline::Maker& maker) {
        return qt(maker.name) == m_maker->currentText();
    });
    return found == m_outline.makers.end() ? nullptr : &*found;
}

bool AttachForm::namesSource() const
{
    return maker() && maker()->isSource;
}

void AttachForm::suggestForMaker()
{
    if (const Outline::Maker* chosen = maker()) {
        suggest(*m_arguments, chosen->arguments);
        const QString earlier = m_method->currentText();
        m_method->clear();
        for (const Outline::Method& method : chosen->methods)
            m_method->addItem(qt(method.name));
        m_method->setCurrentIndex(std::max(0, m_method->findText(earlier)));
    }
    refresh();
}

void AttachForm::suggestForMethod()
{
    for (const Outline::Method& method : maker() ? maker()->methods : std::vector<Outline::Method>()) {
        if (qt(method.name) == m_method->currentText())
            suggest(*m_shapes, method.shapes);
    }
}

void AttachForm::refresh()
{
    const bool writes = !namesSource();
    for (QWidget* field : std::initializer_list<QWidget*>{m_method, m_arguments, m_inputs, m_loss, m_output})
        field->setEnabled(writes);
    const bool hasFile = !m_inputs->path().empty();
    m_entries->setEnabled(writes && !m_outline.entries.empty());
    m_shapes->setEnabled(writes && !hasFile);
    m_batchSize->setEnabled(writes && hasFile);
    m_targets->setEnabled(writes && hasFile && m_loss->currentData() != "none");
}

Attachment AttachForm::attachment() const
{
    const QString method = m_method->currentText().trimmed();
    return {m_code->path(),
            m_weights->path(),
            m_set->currentData().toString().toStdString(),
            m_python->interpreter(),
            m_maker->currentText().trimmed().toStdString(),
            m_arguments->text().toStdString(),
            method.isEmpty() ? Attachment().method : method.toStdString(),
            m_inputs->path(),
            m_shapes->text().toStdString(),
            m_targets->isEnabledTo(this) ? m_targets->path() : "",
            m_loss->currentData().toString().toStdString(),
            m_batchSize->value()};
}

} // namespace halfwise
