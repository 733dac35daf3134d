#include "app/process/ChildProcess.h"
#include "app/process/RemoteLink.h"
#include "app/protocol/Link.h"
#include "core/base/JsonFields.h"
#include "tests/support/Fixtures.h"

#include <numeric>

using namespace halfwise;
using namespace halfwise::test;

namespace {

/// What the client makes of a helper that is this shell script.
QString outcome(const std::string& script, Error::Kind kind = Error::Kind::System, const Progress& progress = {})
{
    return refusal([&] { ChildProcess({"/bin/sh", "-c", script}, "The helper").awaitResult(progress); }, kind);
}

/// A command that writes these messages, and then waits for its input to close.
std::string saying(const Scratch& scratch, const std::vector<OrderedJson>& messages)
{
    std::string bytes;
    for (const OrderedJson& message : messages)
        bytes += framed(message);
    return fmt::format("cat '{}'; cat >/dev/null", scratch.write("messages", bytes).string());
}

OrderedJson greeting(const std::string& version)
{
    return {{"type", "result"}, {"value", {{"halfwise_engine", version}, {"host", "gpu1"}}}};
}

QString connecting(const std::string& command)
{
    return refusal([&] { RemoteLink(command, {}).ask({{"type", "describe"}}, {}, {}); }, Error::Kind::System);
}

} // namespace

class ChildProcessTest : public QObject
{
    Q_OBJECT

private slots:
    void messagesArriveWholeAndInOrder()
    {
        ChildProcess echo({"/bin/cat"}, "The helper");
        const std::string longText(70000, 'x');
        echo.send({{"type", "progress"}, {"fraction", 0.5}, {"stage", "half"}});
        echo.send({{"type", "result"}, {"value", longText}});
        std::string stages;
        QCOMPARE(echo.awaitResult({[&](double, const std::string& stage) { stages += stage; }}).get<std::string>(),
                 longText);
        QCOMPARE(stages, "half");

        echo.send({{"type", "error"}, {"status", 2}, {"message", "No."}});
        QCOMPARE(refusal([&] { echo.awaitResult({}); }), "No.");
    }

    void eachWayOfFailingHasItsMessage()
    {
        VERIFY_CONTAINS(outcome("kill -KILL $$"), "want of memory");
        VERIFY_CONTAINS(outcome("echo no libtorch >&2; exit 127"),
                        "exit status 127). 'halfwise doctor' checks the set-up.\nno libtorch");
        VERIFY_CONTAINS(outcome("echo Welcome to this server"), "no message");
        VERIFY_CONTAINS(outcome(R"(printf 'HWMS\011\0\0\0\0\0\0\0')"), "protocol 9");
        VERIFY_CONTAINS(outcome(R"(printf 'HWMS\001\0\0\0\377\377\377\377')"), "no message");
        VERIFY_CONTAINS(refusal([] { ChildProcess({"/no/such/program"}, "It").isRunning(); }, Error::Kind::System),
                        "./run");
    }

    void aHelperThatIgnoresCancellingIsEnded()
    {
        std::stop_source stop;
        stop.request_stop();
        QCOMPARE(outcome("trap '' TERM; exec sleep 1000", Error::Kind::Cancelled, {{}, stop.get_token()}),
                 "Cancelled.");
    }

    void anEngineOfAnotherVersionIsRefused()
    {
        const Scratch scratch;
        VERIFY_CONTAINS(connecting(saying(scratch, {greeting("99.0")})), "engine of Halfwise 99.0");
        VERIFY_CONTAINS(connecting(R"(printf 'Welcome\nHWMS\011\0\0\0\0\0\0\0')"), "protocol 9");
    }

    void aCommandThatStartsSeveralEnginesIsRefused()
    {
        const Scratch scratch;
        VERIFY_CONTAINS(connecting(saying(scratch, {greeting(HALFWISE_VERSION), greeting(HALFWISE_VERSION)})),
                        "--ntasks=1");
    }

    void theQueuesWordsShowWhileConnecting()
    {
        const Scratch scratch;
        std::string stage;
        const auto listener = [&](double /*fraction*/, const std::string& text) {
            if (stage = text; text != "Connecting")
                scratch.write("granted", "");
        };
        const RemoteLink engine(fmt::format("echo job 7 queued >&2; until [ -e '{}' ]; do sleep 0.01; done; {}",
                                            scratch.path("granted").string(),
                                            saying(scratch, {greeting(HALFWISE_VERSION)})),
                                {listener});
        QCOMPARE(stage, "Connecting\njob 7 queued");
        QCOMPARE(engine.host(), "gpu1");
    }

    void aLongRequestDoesNotHangOnALinkThatTakesNothing()
    {
        const Scratch scratch;
        qputenv("HALFWISE_ENGINE_TIMEOUT", "soon");
        VERIFY_CONTAINS(refusal([] { RemoteLink("true", {}).host(); }), "number of seconds");
        qputenv("HALFWISE_ENGINE_TIMEOUT", "1");
        RemoteLink engine(
            fmt::format("cat '{}'; sleep 1000", scratch.write("hello", framed(greeting(HALFWISE_VERSION))).string()),
            {});
        qunsetenv("HALFWISE_ENGINE_TIMEOUT");
        const OrderedJson request{{"type", "run"}, {"plan", std::string(1'000'000, 'x')}};
        VERIFY_CONTAINS(refusal([&] { engine.ask(request, {}, {}); }, Error::Kind::System), "gpu1 has been silent");
    }

    void everyByteSurvivesAsText()
    {
        std::string bytes(256, 0);
        std::iota(bytes.begin(), bytes.end(), 0);
        QCOMPARE(fromHex(toHex(bytes)), bytes);
        for (const char* damaged : {"0", "0g", "-1"})
            VERIFY_CONTAINS(refusal([&] { fromHex(damaged); }, Error::Kind::System), "damaged");
    }
};

QTEST_APPLESS_MAIN(ChildProcessTest)
#include "ChildProcessTest.moc"
