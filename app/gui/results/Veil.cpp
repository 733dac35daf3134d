#include "app/gui/results/Veil.h"

#include <QBoxLayout>
#include <QGridLayout>
#include <QPainter>

namespace halfwise {
namespace {

class Veil : public QWidget
{
public:
    Veil() { setAttribute(Qt::WA_TransparentForMouseEvents); }

protected:
    void paintEvent(QPaintEvent* /*event*/) override
    {
        QColor color = palette().color(QPalette::Window);
        color.setAlphaF(0.6F);
        QPainter(this).fillRect(rect(), color);
    }
};

} // namespace

QWidget* fadedWhenStale(Document& document, QWidget* results)
{
    auto* layers = new QWidget;
    auto* veil = new Veil;
    auto* grid = new QGridLayout(layers);
    grid->setContentsMargins({});
    grid->addWidget(results, 0, 0);
    grid->addWidget(veil, 0, 0);
    veil->setObjectName("veil");
    veil->hide();
    for (const auto change : {&Document::opened, &Document::planChanged, &Document::reportChanged})
        QObject::connect(&document, change, veil, [veil, &document] { veil->setVisible(document.isReportStale()); });
    return layers;
}

QWidget* layOutResults(QWidget& page, Document& document, QWidget* advice, QWidget* results)
{
    QWidget* faded = fadedWhenStale(document, results);
    auto* layout = new QVBoxLayout(&page);
    layout->setContentsMargins({});
    layout->setSpacing(4);
    layout->addWidget(advice);
    layout->addWidget(faded, 1);
    layout->addStretch();
    return faded;
}

} // namespace halfwise
