#pragma once

// The short forms with which the welcome page's tasks begin.

#include "app/gui/controllers/running/WatchController.h"
#include "app/gui/sources/PythonPicker.h"
#include "app/gui/widgets/PathField.h"

#include <QCheckBox>
#include <QComboBox>
#include <QDialog>
#include <QFormLayout>
#include <QPushButton>

namespace halfwise {

/// A few fields under an explanation, with a button that waits for the required ones.
class TaskDialog : public QDialog
{
    Q_OBJECT

protected:
    TaskDialog(const QString& title, const QString& explanation, const QString& action, QWidget* parent);

    void addRow(const QString& name, QWidget* field);
    /// Keeps the button disabled until the field's text is valid. By default, any text is.
    void require(QLineEdit& field, std::function<bool(const QString&)> isValid = {});

private:
    void refresh();

    QFormLayout* m_form = new QFormLayout;
    QPushButton* m_start = nullptr;
    std::vector<std::function<bool()>> m_requirements;
};

/// Asks for a script to watch.
class WatchDialog : public TaskDialog
{
    Q_OBJECT

public:
    explicit WatchDialog(QWidget* parent);

    void setPython(const std::string& python) { m_python->setInterpreter(python); }
    WatchedScript script() const;

private:
    PathField* m_script;
    QLineEdit* m_arguments = new QLineEdit;
    PythonPicker* m_python = new PythonPicker;
    QCheckBox* m_stops = new QCheckBox;
};

/// Asks for a model, and for the size that it has to fit into.
class FitDialog : public TaskDialog
{
    Q_OBJECT

public:
    explicit FitDialog(QWidget* parent);

    CaptureRequest request() const;
    std::uint64_t maxBytes() const;
    Rounding rounding() const { return static_cast<Rounding>(m_rounding->currentData().toInt()); }

private:
    PathField* m_model;
    QLineEdit* m_size = new QLineEdit;
    PathField* m_samples;
    QComboBox* m_rounding = new QComboBox;
};

/// Asks for two checkpoints to compare.
class DiffDialog : public TaskDialog
{
    Q_OBJECT

public:
    explicit DiffDialog(QWidget* parent);

    std::string first() const { return m_first->path(); }
    std::string second() const { return m_second->path(); }

private:
    PathField* m_first;
    PathField* m_second;
};

} // namespace halfwise
