#pragma once

#include "app/gui/controllers/scanning/WeightScan.h"
#include "app/gui/exports/ExportPreview.h"
#include "app/gui/state/WindowState.h"
#include "app/gui/widgets/Banner.h"
#include "app/gui/widgets/Style.h"
#include "app/jobs/exporting/ExportJob.h"

#include <QCheckBox>
#include <QComboBox>
#include <QDialog>
#include <QLineEdit>
#include <QPlainTextEdit>

namespace halfwise {

/// Asks for an export's path and format, and shows its sizes, risks and verification, and the code to load it.
class ExportDialog : public QDialog
{
    Q_OBJECT

public:
    /// `stem` is the proposed path without its suffix.
    ExportDialog(WindowState& state, WeightScan& scan, std::vector<ExportKind> kinds, const QString& stem,
                 QWidget* parent = nullptr);

    /// Returns the choices that the user has made in the dialog.
    ExportOptions options() const;
    /// Closes the dialog once the destination has been checked, unless that brings a refusal or a file to replace.
    void accept() override;

protected:
    bool event(QEvent* event) override;

private:
    const ExportKind& kind() const { return m_kinds.at(static_cast<std::size_t>(m_format->currentIndex())); }
    /// Returns the absolute path to export to, with the format's suffix added if the name has none.
    QString path() const;
    bool namesFile() const;
    void followFormat();
    void followName();
    void browse();
    void checkDestination();
    void showPreview(const ExportPreview& preview);
    void showSizes();
    void showRunRisk();
    void showWeightRisk();

    WindowState& m_state;
    WeightScan& m_scan;
    QString m_folder;
    std::vector<ExportKind> m_kinds;
    bool m_isChecking = false;
    bool m_acceptsAfterCheck = false;
    QComboBox* m_format = new QComboBox;
    QLineEdit* m_path = new QLineEdit;
    QLabel* m_sizes = new QLabel;
    QLabel* m_plainSize = new QLabel;
    QLabel* m_runtimes = mutedLabel();
    Banner* m_runRisk = new Banner(Banner::Closing::Never);
    Banner* m_weightRisk = new Banner(Banner::Closing::Never);
    Banner* m_fileRisk = new Banner(Banner::Closing::Never);
    QCheckBox* m_verify = new QCheckBox;
    QLabel* m_verification = new QLabel;
    QPlainTextEdit* m_code = new QPlainTextEdit;
    QPushButton* m_export = nullptr;
    FileTasks m_files;
};

} // namespace halfwise
