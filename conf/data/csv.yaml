_target_: tfrig.data.csv_file.CsvFile
path: ???  # a table: delimited text, also compressed, a workbook or Parquet
target: ???  # the column to predict
features: null  # such as [price,area]; all: categories and dates too; null: the other numeric ones
missing: null  # skip rows that lack a feature, or fill it in; null: fill if features is all
task: regression  # or classification; auto: as the target's values suggest
sheet: null  # of a workbook, by name or number; null: the one with the most names asked for
columns: null  # names for a table without a header, such as [a,b,y]
decimal: null  # comma or point; needed only where the file leaves it open
encoding: null  # such as gbk; needed only where the file leaves it open
validation_fraction: 0.2  # the share held out; 0: evaluate on the training data
