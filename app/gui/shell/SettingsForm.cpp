#include "app/gui/shell/SettingsForm.h"

#include "app/gui/widgets/Style.h"
#include "core/base/Error.h"
#include "core/base/OptionChoices.h"

#include <QCheckBox>
#include <QComboBox>
#include <QLineEdit>
#include <QToolTip>

namespace halfwise {
namespace {

QString labelOf(const Option<RunSettings>& option)
{
    const QString words = QString(option.key).replace('_', ' ');
    return words.left(1).toUpper() + words.mid(1);
}

/// Returns a setting's tooltip, which is its line of --help unless the window has more to say.
QString toolTipOf(const Option<RunSettings>& option)
{
    const QMap<QString, QString> fuller{
        {"device",
         SettingsForm::tr("auto takes a GPU when there is one.\nType cuda:1 for another GPU, or cuda:0,1 for two.")},
        {"reference", SettingsForm::tr("Errors are measured against a run with every module in this dtype.")},
        {"exact",
         SettingsForm::tr(
             "<p>Use PyTorch's own half-precision CPU kernels, which can be far slower. Otherwise the CPU stands "
             "in for a GPU: it computes matrix products and convolutions in fp32 and rounds once.</p>")}};
    return fuller.value(option.key, option.help);
}

} // namespace

SettingsForm::SettingsForm(SettingsState& settings, QWidget* parent) : QWidget(parent)
{
    for (const Option<RunSettings>& option : kSettingOptions) {
        if (!option.flag)
            addComboBox(option, settings);
    }
    for (const Option<RunSettings>& option : kSettingOptions) {
        if (option.flag)
            addCheckBox(option, settings);
    }
}

void SettingsForm::addComboBox(const Option<RunSettings>& option, SettingsState& settings)
{
    auto* box = new QComboBox;
    box->setObjectName(option.key);
    box->setToolTip(toolTipOf(option));
    box->setEditable(option.choices().empty());
    for (const std::string& choice : option.choices()) {
        if (choice.find('N') == std::string::npos)
            box->addItem(qt(choice));
        else // "cuda:N,M" is a pattern for what the user may type
            box->setEditable(true);
    }
    m_layout->addRow(labelOf(option), box);
    box->setAccessibleName(labelOf(option));
    const auto show = [box, &option, &settings] {
        const QString text = qt(option.get(settings.run()));
        const QSignalBlocker quiet(box);
        if (box->findText(text) < 0) // a project may name a value that the list lacks
            box->addItem(text);
        box->setCurrentIndex(box->findText(text));
        box->setEditText(text);
    };
    show();
    connect(&settings, &SettingsState::runChanged, box, show);
    const auto adopt = [box, show, &option, &settings] {
        RunSettings edited = settings.run();
        try {
            const std::string typed = box->currentText().trimmed().toLower().toStdString();
            if (const std::string advice = checkChoice(option.choices(), typed); !advice.empty())
                throw badInput("'{}' is not known: {}.", typed, advice);
            option.set(edited, typed);
            settings.setRun(edited);
        } catch (const Error& error) { // only a typed value can be bad
            QToolTip::showText(box->mapToGlobal(QPoint()), plainToolTip({error.what()}), box);
            show();
        }
    };
    connect(box, &QComboBox::currentIndexChanged, this, adopt);
    if (box->isEditable()) {
        box->setInsertPolicy(QComboBox::NoInsert); // `show` adds what has proved good
        box->setCompleter(nullptr);
        box->setMinimumContentsLength(7);
        connect(box->lineEdit(), &QLineEdit::editingFinished, this, adopt);
        connect(box->lineEdit(), &QLineEdit::returnPressed, box, &QWidget::clearFocus); // Ctrl+Z undoes the plan again
    }
}

void SettingsForm::addCheckBox(const Option<RunSettings>& option, SettingsState& settings)
{
    auto* box = new QCheckBox(labelOf(option));
    box->setObjectName(option.key);
    box->setToolTip(toolTipOf(option));
    box->setChecked(settings.run().*option.flag);
    m_layout->addRow(box);
    connect(&settings, &SettingsState::runChanged, box,
            [box, &option, &settings] { box->setChecked(settings.run().*option.flag); });
    connect(box, &QCheckBox::toggled, this, [&option, &settings](bool isOn) {
        RunSettings edited = settings.run();
        edited.*option.flag = isOn;
        settings.setRun(edited);
    });
}

} // namespace halfwise
