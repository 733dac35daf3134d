#include "app/gui/sources/PythonPicker.h"

#include "app/gui/widgets/PathField.h"
#include "app/gui/widgets/Style.h"
#include "app/process/Interpreters.h"

#include <QBoxLayout>
#include <QFileDialog>
#include <QPushButton>

namespace halfwise {

PythonPicker::PythonPicker()
{
    m_box->setObjectName("python");
    m_box->setEditable(true);
    m_box->setCompleter(nullptr);
    m_box->setSizeAdjustPolicy(QComboBox::AdjustToMinimumContentsLengthWithIcon);
    m_box->addItem(tr("Halfwise's own"));
    m_box->setToolTip(tr("<p>Choose the environment that you train in, if your code needs its packages. It needs "
                         "PyTorch 2.11 or later, and nothing is installed there.</p>"));
    setFocusProxy(m_box);
    lookNear(QDir::currentPath());
    connect(m_box, &QComboBox::activated, this, &PythonPicker::chosen);

    auto* button = new QPushButton(tr("Browse…"));
    button->setAutoDefault(false);
    connect(button, &QPushButton::clicked, this, [this] {
        // The folder, since a file dialog may follow the link that makes an interpreter part of its environment.
        auto* dialog = new QFileDialog(this, tr("The Folder of Your Environment"));
        dialog->setAttribute(Qt::WA_DeleteOnClose);
        dialog->setFileMode(QFileDialog::Directory);
        dialog->setFilter(dialog->filter() | QDir::Hidden);
        connect(dialog, &QFileDialog::fileSelected, this, [this](const QString& path) {
            setInterpreter(path.toStdString());
            emit chosen();
        });
        dialog->open();
    });
    auto* layout = new QHBoxLayout(this);
    layout->setContentsMargins({});
    layout->addWidget(m_box, 1);
    layout->addWidget(button);
}

std::string PythonPicker::interpreter() const
{
    return m_box->currentText() == m_box->itemText(0) ? "" : typedPath(m_box->currentText());
}

void PythonPicker::setInterpreter(const std::string& path)
{
    if (!path.empty() && m_box->findText(qt(path)) < 0)
        m_box->addItem(qt(path));
    m_box->setCurrentIndex(std::max(0, m_box->findText(qt(path))));
}

void PythonPicker::lookNear(const QString& folder)
{
    m_files.run([this, folder] {
        return [this, found = interpretersNear(folder.toStdString())] {
            const QString typed = m_box->currentText();
            int place = 1;
            for (const std::string& path : found) {
                if (m_box->findText(qt(path)) < 0)
                    m_box->insertItem(place++, qt(path));
            }
            m_box->setCurrentText(typed);
        };
    });
}

} // namespace halfwise
