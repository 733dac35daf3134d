#include "app/gui/widgets/plots/PlotFiles.h"

#include "app/gui/widgets/plots/Plot.h"
#include "core/base/Error.h"

namespace halfwise {

std::string plotFileContent(Plot& plot, const QString& path)
{
    const QString suffix = QFileInfo(path).suffix().toLower();
    QBuffer bytes;
    bytes.open(QBuffer::WriteOnly);
    if (suffix == "csv") {
        bytes.write(QByteArray::fromStdString(plot.sheet().csv()));
    } else if (suffix == "png") {
        plot.picture().save(&bytes, "PNG");
    } else if (suffix == "pdf") {
        QPdfWriter writer(&bytes);
        writer.setTitle(plot.accessibleName());
        writer.setResolution(plot.logicalDpiX());
        plot.drawWithAllLabels([&](QSize size) {
            writer.setPageSize(
                QPageSize(QSizeF(size) / plot.logicalDpiX(), QPageSize::Inch, {}, QPageSize::ExactMatch));
            writer.setPageMargins({});
            QCPPainter painter(&writer);
            painter.setMode(QCPPainter::pmVectorized);
            plot.toPainter(&painter, size.width(), size.height());
        });
    } else {
        throw badInput("{} was not written. A plot is saved as NAME.png, NAME.pdf or NAME.csv.", path.toStdString());
    }
    return bytes.data().toStdString();
}

} // namespace halfwise
