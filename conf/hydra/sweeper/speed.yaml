_target_: tfrig.launch.speed_sweeper.SpeedSweeper
seconds: 10  # how long each finalist is timed; under 10, only a gain of 1.5 times counts
