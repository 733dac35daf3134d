#pragma once

#include "app/gui/sources/PythonPicker.h"
#include "app/gui/widgets/PathField.h"
#include "app/sources/Attachment.h"
#include "core/checkpoint/Checkpoint.h"

#include <QPushButton>
#include <QSpinBox>

namespace halfwise {

/// The form in which the user picks the class, checkpoint, inputs and loss of a model in their own Python code.
class AttachForm : public QWidget
{
    Q_OBJECT

public:
    AttachForm();

    /// Fills in the paths of the code, the checkpoint and the interpreter. An empty path leaves its field unchanged.
    void start(const std::string& code, const std::string& weights, const std::string& python);
    /// Offers the classes and functions found in the user's Python file, and keeps the text that the user has typed.
    void setOutline(Outline outline);

    Attachment attachment() const;
    std::string output() const { return m_output->path(); }
    /// True if the chosen function returns a model with its inputs, so that no Python file has to be generated.
    bool namesSource() const;

signals:
    /// Emitted when the user picks another Python file, checkpoint or interpreter, so the file must be parsed again.
    void filesChanged();

private:
    const Outline::Maker* maker() const;
    void followFiles();
    void listSets();
    void showSets(const std::vector<WeightSet>& sets);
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
    FileTasks m_files;
};

} // namespace halfwise
