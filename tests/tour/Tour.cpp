// Does five common jobs in the real window, as a user would, and takes pictures on the way. tests/tour/run starts it.

#include "app/gui/shell/Theme.h"
#include "tests/gui/WindowDriver.h"

#include <QApplication>
#include <QDialog>
#include <QPainter>
#include <QPushButton>

#include <cstdio>

using namespace halfwise;
using namespace halfwise::test;

namespace {

/// A user at a new window, who can only use the controls that show, and whose actions are counted.
class Tourist : public WindowDriver
{
public:
    Tourist()
    {
        part<QAction>("autoRun").setChecked(true);
        arrange("light", kScreens[0]);
    }

    void click(const char* name)
    {
        QTest::mouseClick(&usable<QAbstractButton>(name), Qt::LeftButton);
        wait();
    }

    void fill(const char* name, const QString& text, bool pressesEnter = false)
    {
        auto& field = usable<QLineEdit>(name);
        field.setText(text);
        finishFileTasks();
        if (pressesEnter)
            QTest::keyClick(&field, Qt::Key_Return);
        wait();
    }

    /// Saves the window, with any dialog over it, in both themes and on both screens.
    void photograph(const QString& name)
    {
        for (const QSize screen : {kScreens[1], kScreens[0]}) {
            for (const char* theme : {"dark", "light"}) {
                arrange(theme, screen);
                QPixmap picture = window.grab();
                if (QWidget* dialog = QApplication::activeModalWidget()) {
                    QRect place = dialog->rect();
                    place.moveCenter(picture.rect().center());
                    QPainter painter(&picture);
                    painter.fillRect(picture.rect(), QColor(0, 0, 0, 90));
                    painter.drawPixmap(place, dialog->grab());
                }
                if (!picture.save(QStringLiteral("pictures/%1-%2-%3.png").arg(name, theme).arg(screen.width())))
                    qFatal("The picture %s was not saved.", qPrintable(name));
            }
        }
    }

    /// Ends the tour unless a banner says what the pictures are meant to show.
    void expect(const char* banner, const QString& words)
    {
        if (const QString text = part<Banner>(banner).text(); !text.contains(words))
            qFatal("%s says '%s', and not '%s'. %s", banner, qPrintable(text), qPrintable(words),
                   qPrintable(message()));
    }

    int actions() const { return m_actions; }

private:
    static constexpr std::array kScreens{QSize(1366, 768), QSize(2560, 1440)};
    static constexpr int kTitleBarHeight = 24;

    template <class Control>
    Control& usable(const char* name)
    {
        ++m_actions;
        for (Control* control : window.findChildren<Control*>(name)) {
            if (control->isVisible() && control->isEnabled())
                return *control;
        }
        qFatal("A user cannot reach '%s'. %s", name, qPrintable(message()));
    }

    void wait()
    {
        while (!settle()) {
        }
    }

    void arrange(const char* theme, QSize screen)
    {
        part<QAction>(theme).trigger();
        if (const QSize size = screen - QSize(0, kTitleBarHeight); size != window.size()) {
            window.resize(size);
            QTest::qWait(200);
            part<QAction>("resetDocks").trigger();
        }
        QTest::qWait(700); // the graph is laid out on another thread
    }

    int m_actions = 0;
};

void fixAndExport(Tourist& user)
{
    user.photograph("welcome");
    user.fill("hubId", "google/flan-t5-small", true);
    user.click("tryFp16");
    user.expect("verdict", "First overflow");
    user.photograph("cause");
    user.turnTo("Activations");
    user.photograph("activations");
    user.turnTo("Graph");
    user.click("fixAll");
    user.expect("verdict", "No overflow");
    user.photograph("fixed");
    user.click("nextExport");
    user.fill("exportPath", QDir::current().filePath("flan-t5-small-mixed"));
    user.photograph("export");
    user.click("exportNow");
    user.expect("messages", "Wrote");
}

void fitAndCheck(Tourist& user)
{
    user.click("fitTask");
    user.fill("modelToFit", "HuggingFaceTB/SmolLM2-135M-Instruct");
    user.fill("sizeToFit", "127 MB");
    user.fill("samplesToFit", QDir::current().filePath("chats.jsonl"));
    user.click("startTask");
    user.expect("searchVerdict", "fits 127");
    user.photograph("smaller");
    user.click("checkFoundPlan");
    user.expect("qualityVerdict", "replies");
    user.photograph("quality");
}

void watchAndMend(Tourist& user)
{
    user.click("watchTask");
    user.fill("script", QDir::current().filePath("train.py"));
    user.click("startTask");
    user.expect("trainingVerdict", "NaN");
    user.photograph("watch");
    user.click("openSnapshot");
    user.photograph("snapshot");
    user.click("fixAll");
    user.expect("verdict", "No overflow");
    user.click("messageAction");
    user.expect("messages", "has held");
    user.photograph("held");
}

void diffTwo(Tourist& user)
{
    user.click("diffTask");
    user.fill("firstCheckpoint", QDir::current().filePath("smol.safetensors"));
    user.fill("secondCheckpoint", QDir::current().filePath("tuned.pt"));
    user.click("startTask");
    user.expect("diffVerdict", "changed");
    user.photograph("diff");
}

void findCoarsest(Tourist& user)
{
    user.fill("hubId", QDir::current().filePath("smol-q.gguf"), true);
    QTest::qWait(3000); // the scan of the weights is no job
    user.expect("coarseness", "coarsest");
    user.photograph("weights");
}

} // namespace

int main(int argc, char** argv)
{
    const QApplication application(argc, argv);
    installStyle();
    const QStringList wanted = QApplication::arguments().mid(1);
    for (const auto& [name, job] : {std::pair{"fix", &fixAndExport},
                                    {"fit", &fitAndCheck},
                                    {"watch", &watchAndMend},
                                    {"diff", &diffTwo},
                                    {"gguf", &findCoarsest}}) {
        if (!wanted.isEmpty() && !wanted.contains(name))
            continue;
        Tourist user;
        job(user);
        std::printf("%s: %d actions\n", name, user.actions());
    }
}
