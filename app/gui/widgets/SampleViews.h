#pragma once

// The list of samples and the view of one, which the Data and the Quality page share.

#include "app/gui/widgets/TableModel.h"
#include "core/report/quality/EvaluationReport.h"

#include <QLabel>
#include <QPushButton>
#include <QTableView>
#include <QTextBrowser>

namespace halfwise {

/// A list of samples, with their pictures or waveforms. With `hasAnswers`, it also shows the two answers of each.
class SampleTable : public QTableView
{
    Q_OBJECT

public:
    explicit SampleTable(bool hasAnswers, QWidget* parent = nullptr);

    /// Replaces the rows. The selected sample stays selected, or else the first is.
    void setSamples(std::vector<ChangedSample> samples);
    /// Returns the selected sample, or null if the list is empty.
    const ChangedSample* current() const;

signals:
    void currentSampleChanged();

private:
    class Model;
    Model* m_model;
};

/// One sample as the model gets it.
class SampleView : public QWidget
{
    Q_OBJECT

public:
    explicit SampleView(QWidget* parent = nullptr);

    void display(const SamplePreview& sample);

signals:
    void playWanted();

private:
    QLabel* m_picture = new QLabel;
    QPushButton* m_play = new QPushButton;
    QTextBrowser* m_text = new QTextBrowser;
};

/// Returns HTML that shows a user's text as it is, with its line breaks, in a style sheet's `style`.
QString styledText(const std::string& text, const QString& style = {});

} // namespace halfwise
