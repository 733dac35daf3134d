#pragma once

#include "app/gui/Banner.h"
#include "app/gui/Workflow.h"
#include "app/gui/exports/ExportKinds.h"
#include "app/gui/weights/WeightScan.h"

#include <QCheckBox>
#include <QComboBox>
#include <QDialog>
#include <QLineEdit>
#include <QPlainTextEdit>

namespace halfwise {

/// Asks where to export and as what, and shows what that will give: sizes, risks, verification and how to load it.
class ExportDialog : public QDialog
{
    Q_OBJECT

public:
    ExportDialog(Document& document, WeightScan& scan, const QString& folder, QWidget* parent = nullptr);

    Workflow::ExportRequest request() const;

protected:
    bool event(QEvent* event) override;

private:
    const ExportKind& kind() const { return m_kinds.at(static_cast<std::size_t>(m_format->currentIndex())); }
    /// Absolute, and with the format's suffix.
    QString path() const;
    void followFormat();
    void followName();
    void browse();
    void showDestination();
    void showSizes();
    void showRunRisk();
    void showWeightRisk();

    Document& m_document;
    WeightScan& m_scan;
    QString m_folder;
    std::vector<ExportKind> m_kinds;
    QComboBox* m_format = new QComboBox;
    QLineEdit* m_path = new QLineEdit;
    QLabel* m_sizes = new QLabel;
    Banner* m_runRisk = new Banner(Banner::Closing::Never);
    Banner* m_weightRisk = new Banner(Banner::Closing::Never);
    Banner* m_fileRisk = new Banner(Banner::Closing::Never);
    QCheckBox* m_verify = new QCheckBox;
    QLabel* m_verification = new QLabel;
    QPlainTextEdit* m_code = new QPlainTextEdit;
    QPushButton* m_export = nullptr;
};

} // namespace halfwise
