halfwise_library(report
    SOURCES Analysis.cpp Fix.cpp FixAdvisor.cpp FixTrial.cpp Forecast.cpp MeasuredPass.cpp Measurement.cpp
            PrecisionLoss.cpp Replacement.cpp RunReport.cpp
            record/Columns.cpp record/Record.cpp record/RecordedModel.cpp
            search/Chooser.cpp search/ErrorModel.cpp search/Faults.cpp search/Search.cpp search/SearchReport.cpp
            search/Units.cpp
            training/Gradients.cpp training/Scaling.cpp training/Origins.cpp training/StepDetail.cpp
            training/TrainingAnalysis.cpp training/TrainingFindings.cpp training/TrainingReport.cpp training/TrainOptions.cpp
    PUBLIC halfwise::graph
    PRIVATE PkgConfig::hdf5)
