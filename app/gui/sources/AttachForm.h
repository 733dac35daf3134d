#pragma once

#include "app/client/Attachment.h"
#include "app/gui/sources/PathField.h"
#include "app/gui/sources/PythonPicker.h"

#include <QPushButton>
#include <QSpinBox>

namespace halfwise {

/// The fields of an `Attachment`, which an outline of the user's code fills in.
class AttachForm : public QWidget
{
    Q_OBJECT

public:
    AttachForm();

    /// Empty paths leave their fields as they are.
    void start(const std::string& code, const std::string& weights, const std::string& python);
    /// What the user has typed stays.
    void setOutline(Outline outline);

    Attachment attachment() const;
    std::string output() const { return m_output->path(); }
    /// Whether the chosen function returns a model with its inputs, so that no file is to be written.
    bool namesSource() const;

signals:
    /// The code, the checkpoint or the interpreter is another, so the outline is out of date.
    void filesChanged();

private:
    const Outline::Maker* maker() const;
    void followFiles();
    void listSets();
    void suggestForMaker();
    void suggestForMethod();
    void refresh();

    Outline m_outline;
    PathField* m_code;
    PathField* m_weights;
    PathField* m_inputs;
    PathField* m_targets;
    PathField* m_output;
    PythonPicker* m_python = new PythonPicker;
    QComboBox* m_set = new QComboBox;
    QComboBox* m_maker = new QComboBox;
    QComboBox* m_method = new QComboBox;
    QComboBox* m_loss = new QComboBox;
    QLineEdit* m_arguments = new QLineEdit;
    QLineEdit* m_shapes = new QLineEdit;
    QPushButton* m_entries = new QPushButton;
    QSpinBox* m_batchSize = new QSpinBox;
    std::string m_usualOutput;
};

} // namespace halfwise
