"""The experiment of Becher, Hollink and Elliott (2017): do concept change scores correlate with an external signal?"""
