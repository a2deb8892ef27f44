# Pods come and go while processes are killed. No other pod fails for it, nothing is left, and the daemons hoard nothing.
use Mojo::Base 'FastIOV::Test', -signatures;
use Carp 'croak';
use FastIOV::Machine 'pod_count';
use List::Util 'sum0';
use testapi;

sub pods () { return int get_required_var('SOAK_PODS') }

sub patience ($self) { return 700 + 10 * pods() }

sub run ($self, @) {
    my $rounds = $self->json_of(join q{ }, 'labtool soak', pods(), pod_count());
    $self->keep(soak => $rounds);
    $self->expect_census($self->kept('census'), 'after the soak');

    # The second round kills the daemons, and with them any start that is under way.
    my ($first, undef, @later) = @{$rounds};
    for my $round ($first, @later) {
        my ($kills, @failures) = (sum0(values %{$round->{kills}}), @{$round->{failures}});
        croak join "\n", "$kills kills failed these pods:", @failures if !$kills || @failures > $kills;
    }
    my %figures = (%{$self->kept('figures')}, first_median_s => $first->{median_ready_s}, last_median_s => $later[-1]{median_ready_s});
    for my $daemon (qw(daemon containerd)) {
        my ($before, $after) = map { $_->{usage}{$daemon} } @later[0, -1];
        $self->expect_equal("the pid of $daemon", $after->{pid}, $before->{pid});
        # The last pods' shims may still be connected.
        croak "$daemon went from $before->{descriptors} to $after->{descriptors} descriptors" if $after->{descriptors} > $before->{descriptors} + pod_count();
        # Go's heap swings between collections.
        croak "$daemon went from $before->{anonymous_kib} to $after->{anonymous_kib} KiB" if $after->{anonymous_kib} > 1.5 * $before->{anonymous_kib};
        $figures{"${daemon}_growth_kib"} = $after->{anonymous_kib} - $before->{anonymous_kib};
    }
    $self->keep(figures => \%figures);
    return;
}

1;
