#pragma once

#include "app/gui/sources/PythonPicker.h"
#include "app/gui/widgets/PathField.h"
#include "app/sources/Capture.h"

#include <QCheckBox>
#include <QComboBox>
#include <QDialog>
#include <QLabel>

namespace halfwise {

/// Asks for a model to capture, and for the weights and the samples to give it.
class SourceDialog : public QDialog
{
    Q_OBJECT

public:
    explicit SourceDialog(QWidget* parent = nullptr);

    CaptureRequest request() const;
    /// Opens the dialog to ask for the model of the checkpoint `weights`, or for any model if that is "".
    void askFor(const QString& weights, const std::string& python, bool opensOnServer);

private:
    PathField* m_source;
    PathField* m_weights;
    PathField* m_samples;
    QLineEdit* m_revision = new QLineEdit;
    QLineEdit* m_component = new QLineEdit;
    QComboBox* m_adapter = new QComboBox;
    PythonPicker* m_python = new PythonPicker;
    QCheckBox* m_trust = new QCheckBox;
    QLabel* m_serverNote = new QLabel;
    bool m_attaching = false;
};

} // namespace halfwise
