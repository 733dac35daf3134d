#pragma once

#include "app/gui/controllers/running/QualityController.h"
#include "app/gui/widgets/Banner.h"
#include "app/gui/widgets/PathField.h"
#include "app/gui/widgets/SampleViews.h"

#include <QGridLayout>

namespace halfwise {

/// The Data page: the user chooses or drops data, maps its columns, and sees the samples that a watched run takes.
class DataPanel : public QWidget
{
    Q_OBJECT

public:
    DataPanel(WindowState& state, QualityController& controller, QWidget* parent = nullptr);

protected:
    void showEvent(QShowEvent* event) override;
    void dragEnterEvent(QDragEnterEvent* event) override;
    void dropEvent(QDropEvent* event) override;

private:
    /// Returns the choice that the page shows, which is the open model's until the user has made another.
    CaptureRequest shownRequest() const;
    void usePath(const std::string& path);
    void useColumn(const std::string& role, const std::string& column);
    void showReading();
    void showColumns(const DataView& view);
    /// Enables the fields, and reads the open model's data once the page is visible and no job is running.
    void refresh();

    WindowState& m_state;
    QualityController& m_controller;
    QWidget* m_fields = new QWidget;
    PathField* m_path;
    std::vector<std::pair<QLineEdit*, std::string CaptureRequest::*>> m_options;
    QWidget* m_columns = nullptr;
    Banner* m_status = new Banner(Banner::Closing::Never);
    SampleTable* m_table = new SampleTable(false);
    SampleView* m_view = new SampleView;
    int m_readGeneration = 0; ///< The `ModelState::generation` whose data the page has last asked for.
};

} // namespace halfwise
