#include "app/gui/graph/Breadcrumb.h"
#include "app/gui/graph/GraphPanel.h"
#include "app/gui/graph/GraphView.h"
#include "app/gui/graph/LevelLoader.h"
#include "app/gui/widgets/FillWindow.h"
#include "app/gui/widgets/plots/Plot.h"
#include "core/base/Escaping.h"
#include "core/report/findings/Verdict.h"
#include "tests/gui/WindowDriver.h"
#include "tests/support/Fixtures.h"

#include <QLabel>
#include <QPushButton>
#include <QToolButton>

using namespace halfwise;
using namespace halfwise::test;

namespace {

/// Three blocks that run twice, experts of which the first gets no token, and a cell that overflows in its third call.
const char* const kLoopedModel = R"(
import torch
from torch import nn

class Block(nn.Module):
    def __init__(self, gain):
        super().__init__()
        self.fc = nn.Linear(4, 4, bias=False)
        nn.init.constant_(self.fc.weight, gain / 4)

    def forward(self, x):
        return x + self.fc(x)

class Router(nn.Module):
    def forward(self, x):
        parts = [x[:count] * gain for count, gain in ((0, 1), (1, 2), (2, 100))]
        return torch.cat(parts).tanh()

class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.blocks = nn.ModuleList(Block(0) for _ in range(3))
        self.router = Router()
        self.cell = Block(49)

    def forward(self, x):
        for _ in range(2):
            for block in self.blocks:
                x = block(x)
        x = self.router(x)
        for _ in range(4):
            x = self.cell(x)
        return x

def build():
    return Net(), torch.full((2, 4), 5.0)
)";

/// The window with its Graph page, and what a user can do there.
struct GraphUser : WindowDriver {
    /// Turns to the page, and waits until it has drawn its level.
    bool look()
    {
        turnTo("Graph");
        return QTest::qWaitFor([&] { return !panel.isBusy() && view.level(); }, 60000);
    }

    QStringList titles() const
    {
        QStringList texts;
        for (const NodeCaption& caption : view.level()->captions)
            texts += caption.title;
        return texts;
    }

    std::size_t indexOf(const QString& title) const
    {
        if (!titles().contains(title))
            qFatal("The graph has no node '%s' among %s.", qPrintable(title), qPrintable(titles().join(", ")));
        return static_cast<std::size_t>(titles().indexOf(title));
    }

    const NodeCaption& captionOf(const QString& title) const { return view.level()->captions[indexOf(title)]; }
    const NodeItem& node(const QString& title) const { return *view.nodes()[indexOf(title)]; }
    QString levelPath() const { return qt(view.level()->flow->tree().modules()[view.level()->diagram.level].path); }
    QString selected() { return qt(window.state().model.nameOf(window.state().selection.item().value())); }

    QPoint placeOf(const QString& title)
    {
        view.ensureVisible(node(title).box());
        return view.mapFromScene(node(title).box().center());
    }

    /// Returns the tooltip at the figure of an edge that leaves a node.
    QString toolTipOfLabelAfter(const QString& title)
    {
        for (const auto& [edge, label] : view.level()->layout.labels) {
            if (view.level()->diagram.edges[edge].from == indexOf(title)) {
                const QRectF place(label.left, label.top, label.width, label.height);
                view.ensureVisible(place);
                return view.toolTipAt(view.mapFromScene(place.center()));
            }
        }
        return {};
    }

    void clickNode(const QString& title, Qt::KeyboardModifiers modifiers = {})
    {
        QTest::mouseClick(view.viewport(), Qt::LeftButton, modifiers, placeOf(title));
    }

    bool doubleClick(const QString& title)
    {
        QTest::mouseDClick(view.viewport(), Qt::LeftButton, {}, placeOf(title));
        return look();
    }

    bool type(Qt::Key key) { return press(view, key) && look(); }

    GraphPanel& panel = part<GraphPanel>();
    GraphView& view = part<GraphView>();
};

} // namespace

class GraphPageTest : public QObject
{
    Q_OBJECT

private slots:
    void levelsOpenFoldAndLeadBack()
    {
        GraphUser user;
        QVERIFY(user.openExample() && user.look());
        QCOMPARE(user.titles().mid(0, 6), QStringList({"x", "target", "embed", "blocks.0–3 ×4", "norm", "head"}));
        QVERIFY(user.doubleClick("blocks.0–3 ×4") && user.doubleClick("blocks.2"));
        QCOMPARE(user.titles(), QStringList({"input", "norm", "up", "act", "down", "add", "output"}));
        VERIFY_CONTAINS(user.view.toolTipAt(user.placeOf("add")), "x + self.down");

        QVERIFY(user.type(Qt::Key_Right) && user.type(Qt::Key_Return));
        QCOMPARE(user.levelPath(), "blocks.2.norm");
        QVERIFY(user.type(Qt::Key_Backspace));
        QCOMPARE(user.levelPath(), "blocks.2");
        QVERIFY(user.node("norm").isSelected());
        user.part<Breadcrumb>().findChild<QToolButton*>()->click();
        QVERIFY(user.look() && user.type(Qt::Key_U));
        QVERIFY(user.node("blocks.0–3 ×4").isSelected());
    }

    void theSelectionIsSharedBothWays()
    {
        GraphUser user;
        QVERIFY(user.openExample() && user.look());
        user.clickNode("head");
        QCOMPARE(user.current(TreeCells::Name), "head");
        user.clickInTree("blocks.1.up.weight");
        QVERIFY(user.look());
        QCOMPARE(user.levelPath(), "blocks.1");
        QVERIFY(user.node("up").isSelected());
        QVERIFY(user.type(Qt::Key_Right));
        QCOMPARE(user.selected(), "blocks.1.act");
    }

    void keysMoveNodesAndTheGraphFollowsThePlan()
    {
        GraphUser user;
        QVERIFY(user.openExample() && user.look());
        user.clickNode("blocks.0–3 ×4");
        user.clickNode("head", Qt::ControlModifier);
        QCOMPARE(user.view.selectedModules().size(), 5U);
        QVERIFY(user.type(Qt::Key_2));
        QCOMPARE(user.rules(), QStringList({"blocks.*=bf16", "head=bf16"}));
        QCOMPARE(user.captionOf("head").precisionText, "bf16");
        QCOMPARE(user.captionOf("head").castIn, DType::Bf16);
        QCOMPARE(user.captionOf("head").castOut, DType::Fp32);
        QVERIFY(!user.captionOf("embed").castOut && user.node("head").isSelected());

        QVERIFY(user.press(user.clickInTree("blocks.1.up"), Qt::Key_1) && user.look() && user.type(Qt::Key_Backspace));
        QCOMPARE(user.titles().mid(3, 3), QStringList({"blocks.0", "blocks.1", "blocks.2–3 ×2"}));
        QCOMPARE(user.captionOf("blocks.1").precisionText, "fp16, mixed");
        QCOMPARE(user.captionOf("blocks.1").shares.size(), 2U);
        QCOMPARE(user.captionOf("blocks.1").ownDType, DType::Bf16);
    }

    void aRunOpensAtItsCauseAndFadesWhenStale()
    {
        GraphUser user;
        QVERIFY(user.trigger("example:overflowing_norm") && user.look());
        QCOMPARE(user.levelPath(), "blocks.3");
        QVERIFY(user.node("norm").node().holdsCause && !user.view.look().isStale);
        for (const char* name : {"norm", "up", "down"}) {
            user.clickNode(name);
            QCOMPARE(qt(headroomText(user.node(name).node().figures.headroom.value())),
                     user.current(TreeCells::Headroom));
        }
        QVERIFY(user.doubleClick("norm"));
        QVERIFY(user.node("pow").node().holdsCause);
        VERIFY_CONTAINS(user.part<QLabel>("graphLegend").text(), "too large for fp16: the path to fix");

        QVERIFY(user.trigger("normsInFp32") && user.look());
        QVERIFY(user.view.look().isStale);
        QVERIFY(user.trigger("run") && user.look());
        QCOMPARE(user.levelPath(), "blocks.3.norm");
        VERIFY_CONTAINS(user.part<QLabel>("graphLegend").text(), "too large for fp16, held in fp32");
        QCOMPARE(user.captionOf("input").castOut, DType::Fp32);
        QCOMPARE(user.captionOf("output").castIn, DType::Fp16);
    }

    void loopsShowEachCallWithItsOwnFigures()
    {
        const Scratch scratch;
        GraphUser user;
        user.window.controllers().opening.open({scratch.write("looped.py", kLoopedModel).string() + ":build"});
        QVERIFY(user.settle() && user.enter("newRule", "*=fp16") && user.trigger("run") && user.look());
        QCOMPARE(user.levelPath(), "");
        QCOMPARE(user.titles().mid(1, 5), QStringList({"blocks.0–2 ×3", "blocks.0–2 ×3", "router", "cell ×2", "cell"}));
        QCOMPARE(user.captionOf("blocks.0–2 ×3").size, "96 B");
        VERIFY_CONTAINS(user.view.toolTipAt(user.placeOf("cell ×2")), "Headroom 26×");
        VERIFY_CONTAINS(user.toolTipOfLabelAfter("router"), "Peak 1, Headroom 65504× in fp16"); // its product has 131×

        QVERIFY(user.doubleClick("cell"));
        QVERIFY(user.node("fc").node().holdsCause);
        VERIFY_CONTAINS(user.part<QLabel>("graphNote").text(), "call 3 of 4");

        QVERIFY(user.type(Qt::Key_Backspace) && user.doubleClick("router"));
        std::vector<std::optional<double>> peaks;
        for (std::size_t node = 1; node <= 3; ++node)
            peaks.push_back(user.view.level()->diagram.nodes.at(node).figures.peak);
        QCOMPARE(peaks, (std::vector<std::optional<double>>{std::nullopt, 10, 500}));
        user.turnTo("Operations");
        const QStringList operators = WindowDriver::cellsOf(user.part<QTableView>("operations"), 1);
        QCOMPARE(operators.filter("mul").size(), 2); // the empty product has no row
    }

    void aCauseWithoutAPlaceIsPointedAtNowhere()
    {
        GraphUser user;
        QVERIFY(user.trigger("example:overflowing_norm"));
        user.turnTo("Activations");
        const auto pointsAtCause = [&] {
            const auto arrows = user.part<Plot>("ranges").findChildren<QCPItemText*>();
            return std::ranges::any_of(arrows, [](const QCPItemText* label) { return label->text().contains("↑"); });
        };
        QVERIFY(pointsAtCause() && user.part<QPushButton>("showWhere").isVisible());
        RunState& run = user.window.state().run;
        RunReport report = *run.report();
        report.findings = {{FindingKind::ReferenceNonfinite}};
        run.setResult({run.result()->provenance, report});
        QVERIFY(user.settle());
        QVERIFY(!pointsAtCause());
        QVERIFY(!user.part<QPushButton>("showWhere").isVisible());
    }

    void oneOfTwoLargeStacksStaysSelected()
    {
        const Scratch scratch;
        GraphUser user;
        std::map<std::string, std::vector<float>> tensors;
        for (int block = 0; block <= 10000; ++block)
            tensors["h." + std::to_string(block) + ".fc.w"].resize(block == 5000 ? 2 : 1);
        QVERIFY(user.chooseFile("open", scratch.writeWeights("in.safetensors", tensors)) && user.look());
        user.clickNode("h.0–4999 ×5000");
        QVERIFY(user.type(Qt::Key_2));
        QVERIFY(user.node("h.0–4999 ×5000").isSelected() && !user.node("h.5001–10000 ×5000").isSelected());
        user.view.markSelected(user.view.level()->flow->tree().findModule("h").value());
        QCOMPARE(user.view.selectedModules().size(), tensors.size());
    }

    void theViewZoomsFitsAndFillsTheWindow()
    {
        GraphUser user;
        QVERIFY(user.openExample() && user.look() && user.type(Qt::Key_U));
        const double before = user.view.zoom();
        QVERIFY(user.type(Qt::Key_Plus));
        QVERIFY(user.view.zoom() > before);
        QVERIFY(user.type(Qt::Key_F));
        QVERIFY(user.view.viewport()->rect().contains(user.view.mapFromScene(user.view.sceneRect()).boundingRect()));
        QTest::mouseDClick(user.view.viewport(), Qt::LeftButton, {}, {2, 2});
        QVERIFY(fillsWindow(*user.view.parentWidget()));
    }

    void aRecordShowsItsCauseWithoutDataFlow()
    {
        const Scratch scratch;
        GraphUser user;
        QVERIFY(user.trigger("example:overflowing_norm") && user.chooseFile("saveRecord", scratch.path("run.h5")));
        QVERIFY(user.chooseFile("open", scratch.path("run.h5")) && user.look());
        QVERIFY(user.window.state().model.isRecord());
        QCOMPARE(user.levelPath(), "blocks.3");
        QCOMPARE(user.titles(), QStringList({"norm", "up", "act", "down"}));
        QVERIFY(user.node("norm").node().holdsCause && user.view.level()->diagram.edges.empty());
        VERIFY_CONTAINS(user.part<QLabel>("graphNote").text(), "in the order in which they ran");
    }

    void aCheckpointShowsItsModulesWithoutDataFlow()
    {
        const Scratch scratch;
        GraphUser user;
        std::map<std::string, std::vector<float>> tensors{{"<b>head.w", {1}}};
        for (int block = 0; block < 12; ++block)
            tensors["h." + std::to_string(block) + ".fc.w"] = {1, 2};
        QVERIFY(user.chooseFile("open", scratch.writeWeights("in.safetensors", tensors)) && user.look());
        QCOMPARE(user.titles(), QStringList({"<b>head", "h.0–11 ×12"}));
        QVERIFY(user.view.level()->diagram.edges.empty());
        VERIFY_CONTAINS(user.part<QLabel>("graphNote").text(), "no data flow");
        VERIFY_CONTAINS(user.view.toolTipAt(user.placeOf("<b>head")), "&lt;b&gt;head");
    }

    void aModelThatIsOnlyOnAServerHasTheSameGraph()
    {
        const Scratch server;
        std::filesystem::copy_file(examplePath(), server.path("model.pt2"));
        const auto describeLevels = [](GraphUser& user) {
            QStringList lines;
            const auto describe = [&] {
                for (const DiagramEdge& edge : user.view.level()->diagram.edges)
                    lines += user.titles().at(static_cast<qsizetype>(edge.from)) + (edge.isOnPath ? " => " : " -> ") +
                             user.titles().at(static_cast<qsizetype>(edge.to));
            };
            if (!user.settle() || !user.trigger("allFp16") || !user.trigger("run") || !user.look() ||
                !user.doubleClick("norm"))
                return lines;
            for (describe(); !user.levelPath().isEmpty() && user.type(Qt::Key_Backspace);)
                describe();
            return lines;
        };
        GraphUser here;
        here.window.controllers().opening.open({server.path("model.pt2")});
        const QStringList expected = describeLevels(here);
        QVERIFY(!expected.filter(" => ").isEmpty());

        GraphUser far;
        far.window.state().settings.setEngine(fmt::format("cd {}; exec {}", shellWord(server.path("").string()),
                                                          shellWord(programPath("halfwise-engine").string())));
        far.window.controllers().opening.open({"/proc/self/cwd/model.pt2"}); // only the engine's folder has it
        QCOMPARE(describeLevels(far), expected);
        const WindowState& state = far.window.state();
        QVERIFY(!state.model.model().hasWeightsHere() && !far.part<QLabel>("graphNote").isVisible());

        Model unread = state.model.model();
        unread.server->trace.reset();
        unread.server->traceFailure = "The link was lost.";
        far.window.state().relocate(unread, state.model.tree());
        QVERIFY(far.look() && far.view.level()->diagram.edges.empty());
        VERIFY_CONTAINS(far.part<QLabel>("graphNote").text(), "could not send the data flow. The link was lost.");
    }

    void drawingIsCancelledAndTakenUpAgain()
    {
        std::stop_source stop;
        int reports = 0;
        const auto stopAtOnce = [&](double /*fraction*/, const std::string& /*stage*/) {
            ++reports;
            stop.request_stop();
        };
        const ModuleTree tree(openCheckpoint(examplePath()));
        QVERIFY_THROWS_EXCEPTION(Error, ModelFlow::load(examplePath(), tree, {stopAtOnce, stop.get_token()}));
        QCOMPARE(reports, 1);

        GraphUser user;
        const auto cancelling = connect(&user.part<LevelLoader>().work(), &BackgroundWork::progressed,
                                        &user.part<QPushButton>("cancelGraph"), &QPushButton::click);
        auto& resume = user.part<QPushButton>("resumeGraph");
        QVERIFY(user.openExample());
        QTRY_VERIFY(resume.isVisible());
        disconnect(cancelling);
        QVERIFY(user.trigger("allFp16") && user.trigger("run") && !user.panel.isBusy() && !user.view.level());
        QTest::mouseClick(&resume, Qt::LeftButton);
        QVERIFY(user.look() && !resume.isVisible() && user.view.level()->explainsCause);
        QVERIFY(!user.view.level()->diagram.edges.empty());
    }
};

WINDOW_SUITE(GraphPageTest)
#include "GraphPageTest.moc"
