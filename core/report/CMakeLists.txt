halfwise_library(report
    SOURCES Analysis.cpp Beneath.cpp ChoiceAnalysis.cpp Dataflow.cpp Fix.cpp FixAdvisor.cpp FixTrial.cpp Forecast.cpp
            Heat.cpp MeasuredPass.cpp Measurement.cpp ModuleFigures.cpp OperationLog.cpp OutputAnalysis.cpp
            PrecisionLoss.cpp Replacement.cpp RoundedInputs.cpp RunReport.cpp RunReportJson.cpp Sheets.cpp Verdict.cpp
            WeightFindings.cpp
            html/Charts.cpp html/HtmlReport.cpp
            record/Columns.cpp record/Record.cpp record/RecordedModel.cpp
            search/Chooser.cpp search/ErrorModel.cpp search/Faults.cpp search/Search.cpp search/SearchReport.cpp
            search/Units.cpp
            training/Cure.cpp training/Gradients.cpp training/Origins.cpp training/Scaling.cpp training/StepDetail.cpp
            training/TrainingAnalysis.cpp training/TrainingFindings.cpp training/TrainingReport.cpp
            training/TrainOptions.cpp
    PUBLIC halfwise::graph
    PRIVATE PkgConfig::hdf5)
