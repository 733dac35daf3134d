#pragma once

#include "app/client/Capture.h"
#include "app/gui/sources/PathField.h"
#include "app/gui/sources/PythonPicker.h"

#include <QCheckBox>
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
    /// With a path, it asks for the model that those weights belong to. With none, for any model.
    void askFor(const QString& weights, const std::string& python, bool opensOnServer);

private:
    PathField* m_source;
    PathField* m_weights;
    PathField* m_samples;
    QLineEdit* m_component = new QLineEdit;
    PythonPicker* m_python = new PythonPicker;
    QCheckBox* m_trust = new QCheckBox;
    QLabel* m_serverNote = new QLabel;
    bool m_attaching = false;
};

} // namespace halfwise
