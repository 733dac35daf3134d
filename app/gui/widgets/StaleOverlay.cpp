#include "app/gui/widgets/StaleOverlay.h"

#include "app/gui/widgets/Style.h"

#include <QBoxLayout>
#include <QGridLayout>
#include <QPainter>

namespace halfwise {
namespace {

class StaleOverlay : public QWidget
{
public:
    StaleOverlay() { setAttribute(Qt::WA_TransparentForMouseEvents); }

protected:
    void paintEvent(QPaintEvent* /*event*/) override
    {
        QColor color = palette().color(QPalette::Window);
        color.setAlphaF(0.6F);
        QPainter(this).fillRect(rect(), color);
    }
};

} // namespace

QWidget* fadedWhenStale(const ModelState& modelState, const RunState& run, QWidget* results, Preview preview)
{
    auto* layers = new QWidget;
    auto* overlay = new StaleOverlay;
    auto* grid = new QGridLayout(layers);
    grid->setContentsMargins({});
    grid->addWidget(results, 0, 0);
    grid->addWidget(overlay, 0, 0);
    overlay->setObjectName("staleOverlay");
    overlay->hide();
    const auto refresh = [overlay, &run, preview] {
        overlay->setVisible(run.isStale() || (preview == Preview::Ignored && run.figures() && !run.report()));
    };
    QObject::connect(&modelState, &ModelState::opened, overlay, refresh);
    QObject::connect(&run, &RunState::stalenessChanged, overlay, refresh);
    QObject::connect(&run, &RunState::changed, overlay, refresh);
    return layers;
}

QWidget* layOutResults(QWidget& page, const ModelState& modelState, const RunState& run, QWidget* advice,
                       QWidget* results)
{
    QWidget* faded = fadedWhenStale(modelState, run, results);
    QVBoxLayout* layout = panelLayout(&page);
    layout->addWidget(advice);
    layout->addWidget(faded, 1);
    layout->addStretch();
    return faded;
}

} // namespace halfwise
