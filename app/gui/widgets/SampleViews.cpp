#include "app/gui/widgets/SampleViews.h"

#include "app/gui/widgets/Style.h"

#include <QBoxLayout>
#include <QHeaderView>
#include <QPainter>
#include <QPixmapCache>
#include <QtEndian>

namespace halfwise {
namespace {

enum SampleColumn { IndexColumn, InputColumn, LengthColumn, LabelColumn, ReferenceColumn, PlanColumn };

constexpr QSize kWaveSize(112, 56);

QByteArray fromBase64(const std::string& text)
{
    return QByteArray::fromBase64(QByteArray::fromRawData(text.data(), std::ssize(text)));
}

QImage waveformOf(const QByteArray& wav)
{
    constexpr qsizetype kHeaderBytes = 44;
    const qsizetype count = std::max<qsizetype>(wav.size() - kHeaderBytes, 0) / 2;
    std::vector<int> peaks(kWaveSize.width());
    for (qsizetype frame = 0; frame < count; ++frame) {
        int& peak = peaks[static_cast<std::size_t>(frame * kWaveSize.width() / count)];
        peak = std::max(peak, std::abs(qFromLittleEndian<qint16>(wav.constData() + kHeaderBytes + 2 * frame)));
    }
    QImage image(kWaveSize, QImage::Format_ARGB32_Premultiplied);
    image.fill(Qt::transparent);
    QPainter painter(&image);
    const int loudest = std::max(std::ranges::max(peaks), 1);
    for (int x = 0; x < kWaveSize.width(); ++x) {
        const int height = std::max(1, peaks[static_cast<std::size_t>(x)] * kWaveSize.height() / loudest);
        painter.fillRect(x, (kWaveSize.height() - height) / 2, 1, height, histogramColor(QPalette()));
    }
    return image;
}

/// Returns a sample's picture or the waveform of its sound, or a null pixmap.
QPixmap pixmapOf(const SamplePreview& sample)
{
    const std::string& content = sample.sound.empty() ? sample.picture : sample.sound;
    const QString key = QStringLiteral("sample-%1").arg(std::hash<std::string>()(content));
    QPixmap pixmap;
    if (content.empty() || QPixmapCache::find(key, &pixmap))
        return pixmap;
    const QByteArray bytes = fromBase64(content);
    const int width = static_cast<int>(std::clamp(sample.pictureWidth, 1U, 4096U));
    pixmap = QPixmap::fromImage(!sample.sound.empty() ? waveformOf(bytes)
                                                      : QImage(reinterpret_cast<const uchar*>(bytes.constData()), width,
                                                               static_cast<int>(bytes.size() / 3 / width),
                                                               qsizetype{3} * width, QImage::Format_RGB888)
                                                            .copy());
    QPixmapCache::insert(key, pixmap);
    return pixmap;
}

QString oneLine(const std::string& text)
{
    return qt(printable(text, "\n")).replace('\n', QStringLiteral("↵"));
}

} // namespace

class SampleTable::Model : public TableModel
{
public:
    explicit Model(QObject* parent)
        : TableModel({{SampleTable::tr("Sample"), SampleTable::tr("Its index in the data, from 0"), true},
                      {SampleTable::tr("Input"), SampleTable::tr("As the model gets it")},
                      {SampleTable::tr("Length"), {}},
                      {SampleTable::tr("Expected"), SampleTable::tr("The label, target or transcript in the data")},
                      {SampleTable::tr("Reference"), SampleTable::tr("From the first token that differs")},
                      {SampleTable::tr("Plan"), SampleTable::tr("From the first token that differs")}},
                     parent)
    {
    }

    const std::vector<ChangedSample>& samples() const { return m_samples; }
    void setSamples(std::vector<ChangedSample> samples)
    {
        updateRows(false, [&] { m_samples = std::move(samples); });
    }

private:
    std::size_t size() const override { return m_samples.size(); }
    QVariant cellData(const QModelIndex& index, int role) const override
    {
        const ChangedSample& row = m_samples.at(static_cast<std::size_t>(index.row()));
        if (role == Qt::DecorationRole && index.column() == InputColumn) {
            const QPixmap pixmap = pixmapOf(row.shown);
            return pixmap.isNull() ? QVariant() : QIcon(pixmap);
        }
        if (role != Qt::DisplayRole)
            return {};
        const auto restOf = [&](const std::string& answer) {
            const std::string rest = row.rest(answer);
            return oneLine(row.shared.empty() ? rest : rest.empty() ? "(ends here)" : "…" + rest);
        };
        switch (index.column()) {
        case IndexColumn: return QString::number(row.shown.sample);
        case InputColumn: return oneLine(row.shown.gist());
        case LengthColumn: return oneLine(row.shown.length);
        case LabelColumn: return oneLine(row.shown.label);
        case ReferenceColumn: return restOf(row.reference);
        default: return restOf(row.plan);
        }
    }

    std::vector<ChangedSample> m_samples;
};

SampleTable::SampleTable(bool hasAnswers, QWidget* parent) : QTableView(parent), m_model(new Model(this))
{
    setModel(m_model);
    styleAsList(*this);
    setSelectionMode(SingleSelection);
    setWordWrap(false);
    setTextElideMode(Qt::ElideRight);
    horizontalHeader()->setSectionResizeMode(QHeaderView::Stretch);
    for (const auto& [column, widest] : {std::pair{IndexColumn, "Sample"}, {LengthColumn, "9,999 tokens"}}) {
        horizontalHeader()->setSectionResizeMode(column, QHeaderView::Fixed);
        horizontalHeader()->resizeSection(column, fontMetrics().horizontalAdvance(widest) + 16);
    }
    setColumnHidden(LengthColumn, hasAnswers);
    setColumnHidden(ReferenceColumn, !hasAnswers);
    setColumnHidden(PlanColumn, !hasAnswers);
    connect(selectionModel(), &QItemSelectionModel::currentRowChanged, this, &SampleTable::currentSampleChanged);
}

void SampleTable::setSamples(std::vector<ChangedSample> samples)
{
    const auto indexOf = [](const ChangedSample& row) { return row.shown.sample; };
    const auto selected = current() ? std::ranges::find(samples, indexOf(*current()), indexOf) : samples.end();
    const auto row = static_cast<int>(selected == samples.end() ? 0 : selected - samples.begin());
    const auto anyHas = [&](std::string SamplePreview::*text) {
        return std::ranges::any_of(samples, [&](const ChangedSample& sample) { return !(sample.shown.*text).empty(); });
    };
    const bool hasSounds = anyHas(&SamplePreview::sound);
    const int line = fontMetrics().height();
    const int height = hasSounds || anyHas(&SamplePreview::picture) ? 2 * line + 6 : line + 6;
    verticalHeader()->setDefaultSectionSize(height);
    setIconSize({(height - 4) * (hasSounds ? 2 : 1), height - 4});
    setColumnHidden(LabelColumn, !anyHas(&SamplePreview::label));
    m_model->setSamples(std::move(samples));
    setCurrentIndex(m_model->index(row, IndexColumn));
    emit currentSampleChanged();
}

const ChangedSample* SampleTable::current() const
{
    return currentIndex().isValid() ? &m_model->samples().at(static_cast<std::size_t>(currentIndex().row())) : nullptr;
}

SampleView::SampleView(QWidget* parent) : QWidget(parent)
{
    m_play->setObjectName("play");
    m_play->setText(tr("▶ Play"));
    m_play->setToolTip(tr("Opens the sound, as the model hears it, in your desktop's player."));
    m_picture->setObjectName("samplePicture");
    m_text->setObjectName("sampleText");
    m_text->setAccessibleName(tr("The selected sample"));
    m_text->setFrameShape(QFrame::NoFrame);
    auto* media = new QVBoxLayout;
    media->addWidget(m_picture);
    media->addWidget(m_play);
    media->addStretch();
    auto* layout = new QHBoxLayout(this);
    layout->setContentsMargins({});
    layout->addLayout(media);
    layout->addWidget(m_text, 1);
    connect(m_play, &QPushButton::clicked, this, &SampleView::playWanted);
}

void SampleView::display(const SamplePreview& sample)
{
    m_picture->setPixmap(pixmapOf(sample));
    m_picture->setVisible(!m_picture->pixmap().isNull());
    m_play->setVisible(!sample.sound.empty());
    const QString muted = "color:" + mutedText(palette()).name();
    const std::string title =
        fmt::format("Sample {}{}{}\n", sample.sample, sample.length.empty() ? "" : ", ", sample.length);
    m_text->setHtml(styledText(title, muted) + styledText(sample.input) +
                    (sample.label.empty() ? "" : styledText("\nExpected: ", muted) + styledText(sample.label)));
}

QString styledText(const std::string& text, const QString& style)
{
    return QStringLiteral("<span style='white-space:pre-wrap; %1'>%2</span>")
        .arg(style, qt(printable(text, "\n\t")).toHtmlEscaped().replace('\n', "<br>"));
}

} // namespace halfwise
