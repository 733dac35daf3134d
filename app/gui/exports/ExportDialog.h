#pragma once

#include "app/gui/controllers/WeightScan.h"
#include "app/gui/exports/ExportKinds.h"
#include "app/gui/state/WindowState.h"
#include "app/gui/widgets/Banner.h"
#include "app/gui/widgets/Style.h"
#include "app/jobs/ExportJob.h"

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
    ExportDialog(WindowState& state, WeightScan& scan, const QString& folder, QWidget* parent = nullptr);

    /// Returns the choices that the user has made in the dialog.
    ExportOptions options() const;

protected:
    bool event(QEvent* event) override;

private:
    const ExportKind& kind() const { return m_kinds.at(static_cast<std::size_t>(m_format->currentIndex())); }
    /// Returns the absolute path to export to, with the format's suffix added if the name has none.
    QString path() const;
    void followFormat();
    void followName();
    void browse();
    void showDestination();
    /// Shows why a plan with low-bit formats cannot be written as chosen, and returns true if that is so.
    bool showRefusal();
    /// Shows how the export of this name is loaded.
    void showLoader(const QString& name);
    void showSizes();
    void showRunRisk();
    void showWeightRisk();

    WindowState& m_state;
    WeightScan& m_scan;
    QString m_folder;
    std::vector<ExportKind> m_kinds;
    std::map<const ExportKind*, Loader> m_loaders; ///< Kept while a name is typed, since each resolves the plan.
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
};

} // namespace halfwise
