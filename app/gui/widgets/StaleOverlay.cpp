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
    StaleOverlay(const ModelState& modelState, const RunState& run, Preview preview, QWidget& parent)
        : QWidget(&parent), m_modelState(modelState), m_run(run), m_preview(preview)
    {
        setObjectName("staleOverlay");
        setAttribute(Qt::WA_TransparentForMouseEvents);
        const auto refresh = [this] {
            setVisible(m_run.isStale() || (m_preview == Preview::Ignored && m_run.figures() && !m_run.report()));
        };
        refresh();
        connect(&modelState, &ModelState::opened, this, refresh);
        connect(&run, &RunState::stalenessChanged, this, refresh);
        connect(&run, &RunState::changed, this, refresh);
    }

    QWidget* copyInto(QWidget& parent) const { return new StaleOverlay(m_modelState, m_run, m_preview, parent); }

protected:
    void paintEvent(QPaintEvent* /*event*/) override
    {
        QColor color = palette().color(QPalette::Window);
        color.setAlphaF(0.6F);
        QPainter(this).fillRect(rect(), color);
    }

private:
    const ModelState& m_modelState;
    const RunState& m_run;
    Preview m_preview;
};

} // namespace

QWidget* fadedWhenStale(const ModelState& modelState, const RunState& run, QWidget* results, Preview preview)
{
    auto* layers = new QWidget;
    auto* grid = new QGridLayout(layers);
    grid->setContentsMargins({});
    grid->addWidget(results, 0, 0);
    grid->addWidget(new StaleOverlay(modelState, run, preview, *layers), 0, 0);
    return layers;
}

QWidget* copyStaleOverlay(const QWidget& faded, QWidget& parent)
{
    for (const QWidget* above = faded.parentWidget(); above; above = above->parentWidget()) {
        for (const QObject* child : above->children()) {
            if (const auto* overlay = dynamic_cast<const StaleOverlay*>(child))
                return overlay->copyInto(parent);
        }
    }
    return nullptr;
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
