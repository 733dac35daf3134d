halfwise_library(report
    SOURCES Analysis.cpp Fix.cpp FixAdvisor.cpp FixTrial.cpp Forecast.cpp Heat.cpp MeasuredPass.cpp Measurement.cpp
            OperationLog.cpp PrecisionLoss.cpp Replacement.cpp RunReport.cpp RunReportJson.cpp Sheets.cpp
            html/Charts.cpp html/HtmlReport.cpp
            record/Columns.cpp record/Record.cpp record/RecordedModel.cpp
            search/Chooser.cpp search/ErrorModel.cpp search/Faults.cpp search/Search.cpp search/SearchReport.cpp
            search/Units.cpp
            training/Gradients.cpp training/Scaling.cpp training/Origins.cpp training/StepDetail.cpp
            training/TrainingAnalysis.cpp training/TrainingFindings.cpp training/TrainingReport.cpp
            training/TrainOptions.cpp training/Cure.cpp Beneath.cpp
            WeightFindings.cpp
    PUBLIC halfwise::graph
    PRIVATE PkgConfig::hdf5)
